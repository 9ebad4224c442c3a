from carriers import alias
from rcl_interfaces.msg import ParameterDescriptor as ControllerState
from rcl_interfaces.srv import DescribeParameters as ListControllers

alias(ListControllers.Response, controller="descriptors")
alias(ControllerState, state="description")
