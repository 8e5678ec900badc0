"""Which suites there are: the built-in ones, and those of the entry-point group `dataforge.suites`."""

from dataforge.core.errors import unknown
from dataforge.ops.corruptions.geirhos.table import GEIRHOS
from dataforge.ops.corruptions.imagenet_c.table import IMAGENET_C
from dataforge.ops.corruptions.suite import Suite
from dataforge.system.plugins import broken_plugin, load_plugin, plugin_names

GROUP = "dataforge.suites"
SUITES = {suite.name: suite for suite in (GEIRHOS, IMAGENET_C)}
DEFAULT_SUITE = GEIRHOS.name


def suite_names() -> list[str]:
    """The built-in suites, and then the plug-ins. None of those is imported."""
    return list(dict.fromkeys([*SUITES, *plugin_names(GROUP)]))


def suite_named(name: str) -> Suite:
    """The suite, whose name may have underscores for its hyphens.

    Raises `UsageError` if there is none, or if it is a broken plug-in.
    """
    if built_in := SUITES.get(name.replace("_", "-")):
        return built_in
    if name not in plugin_names(GROUP):
        raise unknown("`suite`", name, suite_names())
    suite = load_plugin(GROUP, name)
    if not isinstance(suite, Suite):
        raise broken_plugin(GROUP, name, "it is no dataforge.Suite")
    if suite.name != name:
        raise broken_plugin(GROUP, name, f"its suite must have that name too, not '{suite.name}'")
    for corruption in suite.corruptions:
        try:
            corruption.load_function()
        except (ImportError, AttributeError, ValueError) as error:
            raise broken_plugin(GROUP, name, f"the function of {corruption.name} is not found: {error}") from error
    return suite
