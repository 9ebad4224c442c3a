<!-- A gantry robot with a wrist and two fingers, a cube, and a block to stack it on. SI units. -->
<mujoco model="stack">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast" cone="elliptic" impratio="10"/>

  <default>
    <geom type="box" friction="0.8" solimp="0.98 0.995 0.001"/>
    <!-- Drawn only: these parts neither collide nor weigh anything. -->
    <default class="frame">
      <geom contype="0" conaffinity="0" mass="0" rgba="0.80 0.83 0.88 1"/>
    </default>
    <!-- Each axis is critically damped, with a stiffness of 150 per unit of inertia. -->
    <default class="slide">
      <joint type="slide" armature="5"/>
      <position kp="900" kv="147" forcerange="-80 80" inheritrange="1"/>
    </default>
    <default class="wrist">
      <joint type="hinge" armature="0.05"/>
      <position kp="7.5" kv="1.22" forcerange="-12 12" inheritrange="1"/>
    </default>
    <!-- 10 N against this damping moves a finger at 7 cm/s. -->
    <default class="finger">
      <joint type="slide" range="0 0.045" damping="140" armature="0.5"/>
      <geom size="0.005 0.01 0.03" mass="0.05" conaffinity="0" friction="1" condim="4"
            rgba="0.24 0.27 0.33 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" pos="0 0.02 -0.015" size="0.29 0.21 0.015" rgba="0.91 0.85 0.75 1"/>
    <geom class="frame" pos="-0.26 0.2 0.13" size="0.013 0.013 0.13"/>
    <geom class="frame" pos="0.26 0.2 0.13" size="0.013 0.013 0.13"/>
    <geom class="frame" pos="0 0.2 0.275" size="0.273 0.013 0.015"/>

    <body name="bridge" gravcomp="1">
      <joint name="x" class="slide" axis="1 0 0" range="-0.25 0.25"/>
      <inertial pos="0 0 0" mass="0.01" diaginertia="1e-5 1e-5 1e-5"/>
      <geom class="frame" pos="0 0.2 0.297" size="0.036 0.022 0.007" rgba="0.24 0.27 0.33 1"/>
      <body name="carriage" gravcomp="1">
        <joint name="y" class="slide" axis="0 1 0" range="-0.16 0.16"/>
        <inertial pos="0 0 0" mass="0.01" diaginertia="1e-5 1e-5 1e-5"/>
        <geom class="frame" pos="0 0.195 0.318" size="0.014 0.157 0.014" rgba="0.95 0.96 0.98 1"/>
        <geom class="frame" pos="0 0.025 0.308" size="0.024 0.013 0.032" rgba="0.13 0.62 0.58 1"/>
        <!-- The origin of the ram, and of the hand, is the point between the fingertips. -->
        <body name="ram" gravcomp="1">
          <joint name="z" class="slide" axis="0 0 1" range="0 0.19"/>
          <inertial pos="0 0 0" mass="0.01" diaginertia="1e-5 1e-5 1e-5"/>
          <geom class="frame" pos="0 0 0.21" size="0.012 0.012 0.115" rgba="0.95 0.96 0.98 1"/>
          <body name="hand" gravcomp="1">
            <joint name="yaw" class="wrist" axis="0 0 1" range="-1.6 1.6"/>
            <joint name="pitch" class="wrist" axis="0 1 0" range="-0.5 0.5"/>
            <joint name="roll" class="wrist" axis="1 0 0" range="-0.5 0.5"/>
            <geom class="frame" pos="0 0 0.085" size="0.018 0.018 0.01" rgba="0.24 0.27 0.33 1"/>
            <geom name="palm" pos="0 0 0.061" size="0.057 0.018 0.014" mass="0.9" conaffinity="0"
                  rgba="0.13 0.62 0.58 1"/>
            <body name="left" gravcomp="1">
              <joint name="left" class="finger" axis="-1 0 0"/>
              <geom name="left" class="finger" pos="-0.005 0 0.017"/>
            </body>
            <body name="right" gravcomp="1">
              <joint name="right" class="finger" axis="1 0 0"/>
              <geom name="right" class="finger" pos="0.005 0 0.017"/>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="cube">
      <freejoint name="cube"/>
      <geom name="cube" size="0.0225 0.0225 0.0225" mass="0.06" rgba="0.96 0.42 0.22 1"/>
    </body>
    <body name="block">
      <freejoint name="block"/>
      <geom name="block" size="0.0275 0.0275 0.0275" mass="0.12" rgba="0.27 0.47 0.90 1"/>
    </body>
  </worldbody>

  <equality>
    <joint joint1="left" joint2="right" solimp="0.98 0.995 0.001"/>
  </equality>

  <actuator>
    <position class="slide" joint="x"/>
    <position class="slide" joint="y"/>
    <position class="slide" joint="z"/>
    <position class="wrist" joint="yaw"/>
    <position class="wrist" joint="pitch"/>
    <position class="wrist" joint="roll"/>
    <position joint="left" kp="4000" forcerange="-20 20" inheritrange="1"/>
  </actuator>
</mujoco>
