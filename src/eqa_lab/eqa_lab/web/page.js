const RECONNECT_MILLISECONDS = 1000;
const CONNECTION_TIMEOUT_MILLISECONDS = 4000; // the server sends an update every second
const REQUEST_TIMEOUT_MILLISECONDS = 7000;
const STALE_FRAME_MILLISECONDS = 2000;
const EXPLORE_COMMAND = "explore the house";
const DISCONNECTED_TEXT = "Not connected to eqa web. If it was restarted, open its new address.";

const getElement = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const mapView = new MapView(document.querySelector(".map-view"));
let knownObjects = [];
let pendingObjects = null;
let isPressingObject = false;
let staleFrameTimer = null;

function showText(id, text, isError = false) {
  getElement(id).textContent = text;
  getElement(id).classList.toggle("error", isError);
}

/** Show the server's reply, and return whether it succeeded. */
async function postCommand(path, body, failurePrefix) {
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS),
    });
    showText("notice", (response.ok ? "" : failurePrefix) + (await response.text()), !response.ok);
    return response.ok;
  } catch {
    showText("notice", `${failurePrefix}The server cannot be reached.`, true);
    return false;
  }
}

async function askQuestion(question) {
  const isAccepted = await postCommand("ask", { question }, "Not asked. ");
  if (isAccepted) window.scrollTo(0, 0);
  return isAccepted;
}

function stopRobot() {
  showText("notice", "Stopping");
  postCommand("stop", {}, "The stop is NOT confirmed: use the robot's emergency stop. ");
}

function showImage(id, uri) {
  getElement(id).src = uri;
  getElement(id).parentElement.hidden = false;
}

function showCameraFrame({ uri, stamp, error }) {
  const setStatus = (text) => {
    showText("camera-status", text);
    document.querySelector(".views").classList.toggle("stale", Boolean(text));
  };
  clearTimeout(staleFrameTimer);
  setStatus(error ?? "");
  if (error) return;
  showImage("camera", uri);
  getElement("camera").dataset.stamp = stamp;
  staleFrameTimer = setTimeout(() => setStatus("no recent frame"), STALE_FRAME_MILLISECONDS);
}

/** Only for a simulation, where a stray tap moves no robot. */
function showSuggestions(example) {
  const texts = [example, EXPLORE_COMMAND].filter(Boolean);
  const list = document.querySelector("#suggestions p");
  getElement("suggestions").hidden = false;
  if (list.children.length === texts.length) return;
  list.replaceChildren(
    ...texts.map((textContent) =>
      Object.assign(document.createElement("button"), {
        type: "button",
        textContent,
        onclick: () => askQuestion(textContent),
      }),
    ),
  );
}

function showStack({ name, is_simulation: isSimulation, fault, warnings, example }) {
  const badge = getElement("stack-name");
  Object.assign(badge, { textContent: name, hidden: false });
  badge.classList.toggle("robot", !isSimulation);
  showText("connection", fault, true);
  if (isSimulation) showSuggestions(example);
  getElement("warnings").hidden = !warnings.length;
  getElement("warnings").replaceChildren(
    ...warnings.map((textContent) => Object.assign(document.createElement("li"), { textContent })),
  );
}

function showQuestion({ text, result_html: resultHtml, targets }) {
  getElement("question-card").hidden = false;
  getElement("question").textContent = text;
  getElement("result").innerHTML = resultHtml; // result.html, whose values the server escapes
  mapView.update({ targets, selected: null });
}

function createObjectRow({ label, color, room, position, probability, image }) {
  const row = getElement("object-template").content.cloneNode(true);
  if (image) row.querySelector("img").src = image;
  row.querySelector("b").textContent = `${color} ${label}`;
  row.querySelector("small").textContent = `${room} · ${Math.round(100 * probability)}%`;
  row.querySelector(".select").addEventListener("click", () => {
    mapView.update({ selected: position });
    getElement("built-map").scrollIntoView({ block: "nearest" });
  });
  row.querySelector(".go").addEventListener("click", () => askQuestion(`go to the ${color} ${label} in the ${room}`));
  return row;
}

function showObjects() {
  // Rows must not change under a finger, or the tap could send the robot to another object.
  if (isPressingObject) return;
  knownObjects = pendingObjects ?? knownObjects;
  pendingObjects = null;
  const words = getElement("object-filter").value.toLowerCase().split(/\s+/);
  const matches = knownObjects.filter(({ label, color, room }) =>
    words.every((word) => `${color} ${label} ${room}`.includes(word)),
  );
  getElement("object-filter").hidden = !knownObjects.length;
  showText("object-count", knownObjects.length ? `${matches.length} of ${knownObjects.length}` : "none yet");
  getElement("objects").replaceChildren(...matches.map(createObjectRow));
}

const UPDATE_HANDLERS = {
  stack: showStack,
  question: showQuestion,
  progress: (text) => showText("progress", text),
  camera: showCameraFrame,
  path_mask: ({ uri }) => uri && showImage("path_mask", uri),
  segmentation: ({ uri }) => uri && showImage("segmentation", uri),
  grid: (grid) => {
    getElement("built-map").hidden = !grid;
    mapView.update({ grid });
  },
  markers: (markers) => mapView.update({ markers }),
  route: (route) => mapView.update({ route }),
  plan: (plan) => mapView.update({ plan }),
  robot: (robot) => mapView.update({ robot }),
  objects: (objects) => {
    pendingObjects = objects;
    showObjects();
  },
};

function connectToServer() {
  const url = new URL(`updates?token=${encodeURIComponent(token)}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  const reconnect = () => {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    socket.close();
    showText("connection", DISCONNECTED_TEXT, true);
    document.querySelector("main").classList.add("disconnected");
    setTimeout(connectToServer, RECONNECT_MILLISECONDS);
  };
  let timer = setTimeout(reconnect, CONNECTION_TIMEOUT_MILLISECONDS);
  socket.onclose = reconnect;
  socket.onmessage = ({ data }) => {
    clearTimeout(timer);
    timer = setTimeout(reconnect, CONNECTION_TIMEOUT_MILLISECONDS);
    document.querySelector("main").classList.remove("disconnected");
    for (const [key, value] of Object.entries(JSON.parse(data))) UPDATE_HANDLERS[key](value);
    socket.send("next");
  };
}

getElement("ask-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = getElement("question-input");
  input.blur(); // closes a phone's keyboard
  if (await askQuestion(input.value)) input.value = "";
});
// On the press rather than the release. A click with detail 0 comes from the keyboard.
getElement("stop").addEventListener("pointerdown", stopRobot);
getElement("stop").addEventListener("click", (event) => event.detail || stopRobot());
document.addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stopRobot());
getElement("object-filter").addEventListener("input", showObjects);
getElement("objects").addEventListener("pointerdown", () => (isPressingObject = true));
for (const type of ["click", "pointercancel"]) {
  document.addEventListener(type, () => {
    isPressingObject = false;
    if (pendingObjects) showObjects();
  });
}
connectToServer();
