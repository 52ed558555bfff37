"""SensorCombined by name, for serialized messages only: String's type support, renamed in a copy."""

import ctypes
from ctypes import c_char_p, c_void_p

from std_msgs.msg import String

_Words = c_void_p * 6  # rosidl_message_type_support_t, and Fast DDS's callbacks, which begin with the name
_Lookup = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p)
_NAMES = c_char_p(b"px4_msgs::msg"), c_char_p(b"SensorCombined")
_FAST_DDS = b"rosidl_typesupport_fastrtps_c"
_unwrap = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_wrap = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


def _copy(address):
    return _Words(*_Words.from_address(address))


String.__import_type_support__()
_string = _unwrap(String._TYPE_SUPPORT, None)
_support = _copy(_string)
_look_up_string = _Lookup(_support[2])
_fast_dds = _copy(_look_up_string(_string, _FAST_DDS))
_callbacks = _copy(_fast_dds[1])
_callbacks[:2] = [ctypes.cast(name, c_void_p).value for name in _NAMES]
_fast_dds[1] = ctypes.addressof(_callbacks)


@_Lookup
def _look_up(_support, kind):
    return ctypes.addressof(_fast_dds) if kind == _FAST_DDS else _look_up_string(_string, kind)


_support[2] = ctypes.cast(_look_up, c_void_p).value


class _Renamed(type(String)):
    _TYPE_SUPPORT = _wrap(ctypes.addressof(_support), None, None)


class SensorCombined(String, metaclass=_Renamed):
    pass
