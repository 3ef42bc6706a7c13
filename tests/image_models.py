"""Stand-ins for the models that answer from images, and a mock OpenAI-compatible server.

An object is a rectangle whose red channel encodes its name. The blue channel identifies the scene.
"""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

from eqa_core.labels import ROOMS
from eqa_core.profile import Profile
from eqa_core.results import Evidence
from eqa_perception.language import Reply
from eqa_perception.object_detector import ImageRegions
from eqa_perception.object_vocabulary import VOCABULARY
from eqa_qa_node.answerer import AnswererRouter

NAMES = tuple(dict.fromkeys(("", *VOCABULARY, *ROOMS, "lamp", "kettle")))
PROFILE = Profile("pretrained", backbone="/", language_model="/")  # neither model can load
SCENE_COUNT = 4
IDENTITY = np.eye(len(NAMES) + SCENE_COUNT, dtype=np.float32)
WIDTH, HEIGHT = 800, 600


def draw_scene(*objects, room="kitchen", scene=0):
    """Return an image of `objects`, each a name and a box in fractions."""
    rgb = np.full((HEIGHT, WIDTH, 3), (NAMES.index(room), 0, scene), np.uint8)
    rgb[HEIGHT // 8 : HEIGHT // 6, :, 1] = 90  # a blank image is unusable
    for name, box in objects:
        left, top, right, bottom = np.multiply(box, [WIDTH, HEIGHT] * 2).round().astype(int)
        rgb[top:bottom, left:right, :2] = NAMES.index(name), 255
    return rgb


class RectangleModel:
    """Both the detector and the finder. As a detector, it applies the renaming `confusions`."""

    source = "rectangles"

    def __init__(self, confusions=None):
        self.confusions = confusions or {}

    def embed_names(self, names):
        return IDENTITY[[NAMES.index(name) if name in NAMES else 0 for name in names]]

    def detect_regions(self, rgb):
        boxes, weights = [np.zeros(4)], [np.append(IDENTITY[0], -9)]
        labels = np.where(rgb[..., 1] == 255, rgb[..., 0], 0)
        for index in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1:
            name = self.confusions.get(NAMES[index], NAMES[index])
            stats = cv2.connectedComponentsWithStats((labels == index).view(np.uint8))[2]
            for x, y, width, height, _ in stats[1:]:
                boxes.append(np.array([x, y, x + width, y + height]) / np.tile(rgb.shape[1::-1], 2))
                # A confusion is a weak detection that the true name competes with.
                row = 5 * IDENTITY[index] if name == NAMES[index] else 3.5 * IDENTITY[index]
                row = row + (name != NAMES[index]) * 3.5 * self.embed_names([name])[0]
                weights.append(np.append(row, -5))
        return ImageRegions(np.array(boxes), np.array(weights))

    def embed_image(self, rgb):
        is_frame = rgb.shape == (HEIGHT, WIDTH, 3)
        name, _, scene = rgb[0, 0] if is_frame else rgb[len(rgb) // 2, rgb.shape[1] // 2]
        return 0.1 * IDENTITY[name] + 0.99 * IDENTITY[len(NAMES) + scene]

    def embed_patches(self, rgb):
        return 0.1 * IDENTITY[np.flatnonzero(np.bincount(rgb[..., 0].ravel()))]


class ScriptedModel:
    """A local model that replies with `reply`, or with `reply(prompt)`."""

    is_remote, max_image_count = False, 1

    def __init__(self, reply):
        self.reply, self.prompts = reply, []

    def generate_replies(self, prompt):
        self.prompts.append(prompt)
        return [Reply(self.reply(prompt) if callable(self.reply) else self.reply, 0.9)]


def create_router(model=None, profile=PROFILE, confusions=None):
    """Without `model`, the language model is that of `profile`."""
    router = AnswererRouter(None, "cpu", profile)
    router.language_answerer.detector = RectangleModel(confusions)
    router.language_answerer.embedder = RectangleModel()
    if model:
        router.language_answerer.language_model = model
    return router


def answer_question(text, frames, model=None, profile=PROFILE, confusions=None):
    router = create_router(model, profile, confusions)
    return router.answer(profile.read(text), Evidence.from_frames(frames))


def make_completion(content, finish_reason="stop", **fields):
    choice = {"message": {"content": content, **fields}, "finish_reason": finish_reason}
    return json.dumps({"choices": [choice]}).encode()


class MockHandler(BaseHTTPRequestHandler):
    """Sends the server's next response: a text, a (status, body, headers) tuple, or a function."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": self.headers, **body})
        responses = self.server.responses
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        with suppress(ConnectionError):
            if callable(response):
                response(self)
            elif isinstance(response, str):
                self.send_body(200, make_completion(response))
            else:
                self.send_body(*response)

    def send_body(self, status, body, headers=()):
        self.send_response(status)
        for header in (("Content-Length", len(body)), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def stall(handler):
    handler.server.is_closing.wait()


@contextmanager
def serve_responses(*responses):
    """Yield a server on loopback. It repeats its last response."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.responses, server.requests = list(responses), []
        server.is_closing, server.url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_closing.set()
            server.shutdown()


def decode_request_images(request):
    """Return the BGR images of a request that the server recorded."""
    urls = [part["image_url"]["url"] for part in request["messages"][0]["content"][:-1]]
    files = (np.frombuffer(base64.b64decode(url.split(",")[1]), np.uint8) for url in urls)
    return [cv2.imdecode(file, cv2.IMREAD_COLOR) for file in files]
