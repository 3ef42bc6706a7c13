"""Runs the Nav2 driver against the model of Nav2, in deterministic simulated time."""

from collections.abc import Sequence

from eqa_core import EqaError
from eqa_core.motion import Action, Pose
from eqa_core.results import Navigator
from eqa_lab.nav2_model import CONTROL_PERIOD_SECONDS, Nav2Model
from eqa_sim_bridge.differential_drive import ActuationNoise
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.nav2.driver import Nav2Driver
from pemr_nav.nav2.settings import MotionSettings
from pemr_nav.ros.settings import NavigatorSettings
from pemr_nav.search.navigator import MapNavigator

TICKS_PER_DECISION = 2  # 0.1 s of inference, during which the robot keeps moving
TICKS_PER_FRAME = 1  # until the frame that follows a move


class Nav2Simulator(Simulator):
    def __init__(
        self,
        world: World,
        pose: Pose,
        navigator: Navigator,
        hardware: HardwareConfig,
        route: Sequence[Pose] = (),
    ) -> None:
        if not isinstance(navigator, MapNavigator):
            raise EqaError("--nav2 needs a navigator that plans viewpoints: pemr-map or frontier.")
        super().__init__(world, pose, hardware, route)
        self.drive = self.create_drive(ActuationNoise())
        self.nav2 = Nav2Model(world.floor_grid, self.drive)
        self._driver = Nav2Driver(
            navigator, self.nav2, MotionSettings(), lambda: self.odometry, lambda: self.drive.time
        )
        self._driver.halt()

    @property
    def odometry(self) -> Pose:
        return self.drive.odometry

    def step(self, action: Action) -> bool:
        """Drive for one action. Nav2 reports no blocked steps, so this returns false."""
        self._advance_ticks(TICKS_PER_DECISION)
        try:
            for _ in self._driver.execute_action(action, NavigatorSettings.step_timeout):
                self._advance_ticks(1)
        except EqaError as error:
            self.fault = str(error)
        self._advance_ticks(TICKS_PER_FRAME)
        return False

    def _advance_ticks(self, count: int) -> None:
        for _ in range(count):
            self.drive.command_velocity(*self.nav2.compute_velocity())
            self.drive.advance_time(CONTROL_PERIOD_SECONDS)
        self.copy_drive_state(self.drive)
