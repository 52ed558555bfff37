"""MessageInterval's fields and types, carried by a service that needs no compiling:

uint32 message_id
float32 message_rate
---
bool success
"""

from diagnostic_msgs.srv import AddDiagnostics


class MessageInterval(AddDiagnostics):
    class Request(AddDiagnostics.Request):
        def __init__(self, *, message_id, message_rate):
            assert isinstance(message_id, int) and isinstance(message_rate, float)
            super().__init__(load_namespace=f"{message_id} {message_rate}")
