from carriers import alias
from test_msgs.srv import BasicTypes

alias(BasicTypes.Request, command_type="int8_value")
alias(BasicTypes.Response, success="bool_value")


class ServoCommandType(BasicTypes):
    class Request(BasicTypes.Request):
        def __init__(self, command_type):
            super().__init__(int8_value=command_type)
