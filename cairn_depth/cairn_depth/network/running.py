"""Running a depth model in ONNX Runtime."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from cairn_core.errors import InputError
from cairn_depth.network.graph import CPU, Signature
from cairn_depth.network.prediction import Prediction, Predictor

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_USUAL_ASPECT = (4, 3)
_ASPECT_SLACK = 0.1  # an output may be rounded down to whole patches
_REMOTE = "AzureExecutionProvider"
_NEAREST_M = 0.05
_FAR_M = 12.0
_OUTDOOR_SHARE = 0.1  # of a picture, beyond _FAR_M: more than a doorway or a window takes up


class Network:
    """One model, on the caller's thread."""

    def __init__(self, path: Path, signature: Signature):
        self.signature, self._path = signature, path
        self._load(signature.size_px(*_USUAL_ASPECT))

    @property
    def provider(self) -> str:
        """The one in use: the CPU's, where the signature's is absent or does not start."""
        return self._session.get_providers()[0]

    def predict(self, rgb: np.ndarray) -> Prediction:
        signature = self.signature
        if (size_px := signature.size_px(rgb.shape[1], rgb.shape[0])) != self._size_px:
            self._load(size_px)
        picture: np.ndarray = network_input(rgb, size_px).astype(signature.dtype)
        try:
            (output,) = self._session.run([signature.output], {signature.input: picture})
        except Exception as error:
            raise self._refusal(error) from error
        if not _is_map_of(output := np.squeeze(output), size_px):
            raise InputError(
                f"{self._path} gives {list(output.shape)} values, which are no map of its "
                f"{size_px[0]} x {size_px[1]} px picture. Name a depth model."
            )
        output = np.nan_to_num(output.astype(np.float32), nan=0.0, posinf=0.0, neginf=0.0)
        if signature.kind != "metric":
            return Prediction(output, metric=False)
        return Prediction(np.where(output > 0, 1 / np.maximum(output, _NEAREST_M), 0), metric=True)

    def check(self) -> None:
        """Raises InputError now if a pass would: only running shows what some graphs give."""
        self.predict(np.zeros((*_USUAL_ASPECT[::-1], 3), np.uint8))

    def _load(self, size_px: tuple[int, int]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool, so nothing spins
        options.log_severity_level = 4  # errors are raised as well
        # At a known size the position embedding is resampled once, here, and not in every pass.
        for axis, length in zip(self.signature.shape, (1, 3, size_px[1], size_px[0]), strict=True):
            if axis and isinstance(axis, str):
                options.add_free_dimension_override_by_name(axis, length)
        provider = self.signature.provider if self.signature.provider in local_providers() else CPU
        try:
            self._session = onnxruntime.InferenceSession(
                self._path, options, [provider], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's have no closer base
            raise self._refusal(error) from error
        self._size_px = size_px

    def _refusal(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        return InputError(
            f"ONNX Runtime cannot run {self._path}: {cause}. Export it again, as docs/network.md shows."
        )


class IndoorsOrOut:
    """Two metric models. The first picture chooses for good, since a change would shift the scale."""

    def __init__(self, indoor: Predictor, outdoor: Predictor):
        self._models = [indoor, outdoor]

    def predict(self, rgb: np.ndarray) -> Prediction:
        prediction = self._models[-1].predict(rgb)  # the outdoor one judges: the other's range ends at 20 m
        if len(self._models) == 1:
            return prediction
        if np.mean(prediction.inverse_depth < 1 / _FAR_M) > _OUTDOOR_SHARE:
            del self._models[0]
            return prediction
        del self._models[1]
        return self.predict(rgb)


def _is_map_of(output: np.ndarray, size_px: tuple[int, int]) -> bool:
    """A detector's boxes and a backbone's tokens have two axes too, but not the picture's aspect."""
    if output.ndim != 2 or not output.size:
        return False
    return abs(output.shape[1] / output.shape[0] * size_px[1] / size_px[0] - 1) < _ASPECT_SLACK


def local_providers() -> list[str]:
    """The execution providers of this ONNX Runtime that compute on this machine, the CPU's first."""
    return [CPU, *(name for name in onnxruntime.get_available_providers() if name not in (CPU, _REMOTE))]


def network_input(rgb: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """(1, 3, height, width), normalised as in training."""
    # Upstream's cubic filter would alias brickwork at this fraction of its 518 px.
    shrinks = size_px[0] < rgb.shape[1] and size_px[1] < rgb.shape[0]
    # By area, since upstream's cubic filter would alias brickwork at this size.
    small = cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    return np.ascontiguousarray(((small - _MEAN) / _SPREAD).transpose(2, 0, 1)[None])
