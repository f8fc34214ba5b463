"""What calls cost."""

from dataclasses import dataclass

from cascade_dag.config.judge import JudgeSettings, Price
from cascade_dag.core.verdicts import Usage
from cascade_dag.errors import MissingPrice


@dataclass(frozen=True)
class Tariff:
    price: Price
    note: str | None = None  # says so when the price is borrowed from another version

    @property
    def free(self) -> bool:
        return not (self.price.input or self.price.output or self.price.call)

    def cost(self, usage: Usage, tier: str | None = None) -> float:
        price = self.price
        return price.call + (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6

    def ceiling(self, usage: Usage, tier: str | None = None) -> float:
        """The most that this usage can cost when `tier` is asked for, whichever tier serves."""
        return self.cost(usage)


def find_tariff(settings: JudgeSettings, model: str) -> Tariff:
    if settings.price is None:
        raise MissingPrice(f"no price is known for {model}: set `price` on its judge")
    return Tariff(settings.price)
