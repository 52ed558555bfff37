"""One pass of the network over one keyframe, and how the scan keeps it."""

import struct
from dataclasses import dataclass

import cv2
import numpy as np

from cairn_core.records import Keyframe
from cairn_depth.network.prediction import Prediction, Predictor
from cairn_depth.photo import Photo
from cairn_depth.prior.picture import Picture, resized

_HEADER = struct.Struct("<?dd")  # metric; the value of level 0; that of one level
_LEVELS = 2**14 - 1


@dataclass(frozen=True)
class Guess:
    keyframe: Keyframe
    picture: Picture
    prediction: Prediction  # at the picture's size


def predict(network: Predictor, photo: Photo, picture: Picture) -> Prediction:
    turns = picture.quarter_turns
    upright = network.predict(np.ascontiguousarray(np.rot90(photo.rgb, turns)))
    values = np.ascontiguousarray(np.rot90(upright.inverse_depth, -turns), np.float32)
    return Prediction(resized(values, picture.view), upright.metric)


def pack(prediction: Prediction) -> bytes:
    values = prediction.inverse_depth.astype(float)
    lowest, step = values.min(), np.ptp(values) / _LEVELS or 1.0
    levels = np.rint((values - lowest) / step).astype(np.uint16)
    return _HEADER.pack(prediction.metric, lowest, step) + cv2.imencode(".png", levels)[1].tobytes()


def unpack(packed: bytes, picture: Picture) -> Prediction | None:
    """None if it is damaged."""
    png = np.frombuffer(packed[_HEADER.size :], np.uint8)
    levels = cv2.imdecode(png, cv2.IMREAD_ANYDEPTH) if png.size else None
    if levels is None:
        return None
    metric, lowest, step = _HEADER.unpack_from(packed)
    return Prediction(resized((lowest + step * levels).astype(np.float32), picture.view), metric)


def drawn(guess: Guess) -> np.ndarray:
    """RGB, from dark for its farthest to yellow for its nearest. It needs no scale."""
    ranks = cv2.normalize(guess.prediction.inverse_depth, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.cvtColor(cv2.applyColorMap(cv2.equalizeHist(ranks), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
