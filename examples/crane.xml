<mujoco model="crane">
  <option timestep="0.01"/>
  <!-- The target is the env's only state beside the physics. -->
  <size nuserdata="1"/>
  <worldbody>
    <light pos="0 -2 3"/>
    <body name="cart">
      <joint name="rail" type="slide" axis="1 0 0" damping="1"/>
      <geom type="box" size="0.2 0.1 0.05" mass="1"/>
      <body name="load">
        <joint name="hook" type="hinge" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.6" size="0.02" mass="0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="rail" gear="10" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
