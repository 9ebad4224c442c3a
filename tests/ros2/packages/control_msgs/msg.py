from carriers import alias
from std_msgs.msg import Float64 as SpeedScalingFactor

alias(SpeedScalingFactor, factor="data")
