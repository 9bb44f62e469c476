"""The service: a queue of jobs, their HTTP API and a web page. `server.run_server` starts it."""
