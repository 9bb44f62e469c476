"""Runs one task through spinqlablink, in that package's own environment: HOST PORT PARAMETERS.json RESULT.json."""

import json
import sys
from pathlib import Path


def main(host, port, parameters_path, result_path):
    from spinqlablink import ExperimentType, Pulse, SpinQLabLink
    from spinqlablink.connection.protocol import Protocol

    sent = json.loads(Path(parameters_path).read_text())
    client = SpinQLabLink(host, int(port), "maker", "password")
    client.connect()
    assert client.wait_for_login(60)
    _, settings = client.register_experiment(ExperimentType.PHYSICAL_LAYER_EXPERIMENT)
    settings.state_initialization, settings.relaxation_delay = False, sent["relaxation_time"]
    for key in ("samplePath", "sampleFre", "sampleCount", "h_freShift", "p_freShift", "h_freDemo", "p_freDemo"):
        setattr(settings, key, sent[key])
    for path, key in enumerate(("hPulse", "pPulse")):
        for segment in sent["pulse"][key]:
            settings.append_pulse(
                Pulse(path=path, width=segment["width"], amplitude=segment["am"], phase=segment["phase"])
            )
    type(settings).model_validate(dict(settings))  # The client's own ranges.
    client.run_experiment()
    result = client.get_experiment_result()
    result["status"] = client.get_device_status()
    result["decoded"] = Protocol().deserialize_message(Path(parameters_path).with_suffix(".frame").read_bytes())
    client.disconnect()
    Path(result_path).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
