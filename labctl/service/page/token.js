// The token. It is kept only while a tab is open, and tabs of the same origin pass it to each other.

const channel = new BroadcastChannel("labctl-token");
const REPLY_TIMEOUT_MS = 400;
let acceptedToken = null;

export const getToken = () => sessionStorage.getItem("token");
export const setToken = (value) => sessionStorage.setItem("token", value.trim());

/** Record whether the service accepts the token. An accepted one is offered to the other tabs. */
export function setTokenAccepted(isAccepted) {
  if (isAccepted && acceptedToken !== getToken()) channel.postMessage({ token: getToken() });
  acceptedToken = isAccepted ? getToken() : null;
}

/** Ask the other tabs for the token. A reply, however late, dispatches "tokenchange". */
export function requestToken() {
  channel.postMessage({});
  return new Promise((resolve) => setTimeout(resolve, REPLY_TIMEOUT_MS));
}

channel.onmessage = ({ data: { token } }) => {
  if (!token && acceptedToken) channel.postMessage({ token: acceptedToken });
  if (token && token !== getToken()) {
    setToken(token);
    dispatchEvent(new Event("tokenchange"));
  }
};
