"""The ``magic_bounds`` plugins for the ``init`` and ``scheduling`` stages.

Every ``transpile`` in the environment imports this module, so it imports nothing else of ours.
"""

from __future__ import annotations

from qiskit.transpiler import PassManager, PassManagerConfig
from qiskit.transpiler.preset_passmanagers.plugin import (
    PassManagerStagePlugin,
    PassManagerStagePluginManager,
)


class InitPlugin(PassManagerStagePlugin):
    """Report on the circuit as written, then run the default ``init`` stage."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        """Build the stage."""
        return _reporter("init") + _default("init", pass_manager_config, optimization_level)


class SchedulingPlugin(PassManagerStagePlugin):
    """Run the default ``scheduling`` stage, then report on the circuit as it will run."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        """Build the stage."""
        default = _default("scheduling", pass_manager_config, optimization_level)
        return default + _reporter("scheduling")


def _reporter(stage: str) -> PassManager:
    from qiskit_magic_bounds.passes.analyses import AttachReport

    return PassManager([AttachReport(stage)])


def _default(stage: str, config: PassManagerConfig, level: int | None) -> PassManager:
    plugins = PassManagerStagePluginManager()
    return plugins.get_passmanager_stage(stage, "default", config, level) or PassManager()
