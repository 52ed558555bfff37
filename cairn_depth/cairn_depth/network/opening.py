"""From the setting `depth.model` to a network that is ready to run. Cheap to import."""

from cairn_core.errors import CairnError, InputError
from cairn_depth.network import hub
from cairn_depth.network.files import (
    FLIGHT_NAMES,
    FLOAT_NAMES,
    Weights,
    is_readable,
    is_repository,
    local_weights,
    prepared_path,
)
from cairn_depth.network.prediction import Predictor
from cairn_depth.settings import DepthSettings

_ANSWER_S = 3.0


class NoWeightsError(CairnError):
    """A hub model is not at hand. No fault of the input: tell the user its one sentence, and map on."""


def check_model(model: str) -> None:
    """Raises InputError if `model` names a file or folder that holds no depth model.

    For before take-off: it asks no hub and runs nothing. `none` and hub repositories pass, at no cost.
    """
    if model != "none" and not is_repository(model):
        from cairn_depth.network.graph import read_signature

        for weights in _local(model):
            read_signature(weights)


def open_network(model: str, wait_s: float = 20.0) -> Predictor:
    """The network in a hub repository, an ONNX file or a folder; as `cairn model` prepared it, if it did.

    Cached weights cost no request. Others are downloaded, for up to `wait_s`; a hub that does not answer is
    given 3 s. Raises NoWeightsError if they do not come, and InputError for a file or folder that cannot be
    used, which is tried on one picture. `predict` raises InputError too, should a later pass fail.
    """
    if not is_repository(model):
        return _opened(_local(model), tried=True)
    try:
        path = prepared_path(model)
        if not is_readable(path):
            path = hub.cached(model, FLIGHT_NAMES) or hub.fetch(model, FLIGHT_NAMES, _ANSWER_S, wait_s)
        return _opened([Weights(path, model)])
    except (hub.HubError, InputError) as error:
        cause = error if isinstance(error, hub.HubError) else f"{path} cannot be run"
        lack, remedy = "not at hand", "run `cairn model` while online to get it"
        if model != DepthSettings.model:  # so it may be a folder, mistyped or meant from elsewhere
            lack = "no folder here, and not at hand from the hub"
            remedy = f"check the name, or run `cairn model {model}` while online"
        raise NoWeightsError(
            f"The depth network {model} is {lack} ({cause}), so Cairn maps by measured depth alone; {remedy}."
        ) from error


def _local(model: str) -> list[Weights]:
    prepared = [each._replace(path=prepared_path(each.path)) for each in local_weights(model, FLOAT_NAMES)]
    return (
        prepared if all(is_readable(each.path) for each in prepared) else local_weights(model, FLIGHT_NAMES)
    )


def _opened(found: list[Weights], tried: bool = False) -> Predictor:
    from cairn_depth.network.graph import read_signature
    from cairn_depth.network.running import IndoorsOrOut, Network

    networks = [Network(weights.path, read_signature(weights)) for weights in found]
    if tried:
        for network in networks:
            network.check()
    return networks[0] if len(networks) == 1 else IndoorsOrOut(*networks)
