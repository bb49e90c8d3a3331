"""Rules for code: functions, classes and modules."""

from ...hashing.registry import load_on_sight

# The rules that extend these ones, through `hooks` and `view`.
for _package, _module in {
    "lightning": "settings.lightning",
    "lightning_fabric": "settings.lightning",
    "omegaconf": "settings.omegaconf",
    "pytorch_lightning": "settings.lightning",
    "torch": "code.torch",
}.items():
    load_on_sight(_package, f"fingerprint.rules.{_module}")
