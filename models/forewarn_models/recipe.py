"""What a recipe may say. `recipes/default.toml` holds the defaults and explains them."""

import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from .errors import UserError
from .fronts import Front
from .networks import SIDE

NAMED = {path.stem: path for path in Path(__file__).with_name("recipes").glob("*.toml")}

Several = Annotated[int, Field(ge=2)]
Share = Annotated[float, Field(ge=0, le=1)]
MeanWeight = Annotated[float, Field(ge=1, le=127)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Schedule(Table):
    """How one network is trained."""

    epochs: PositiveFloat
    batch: Several
    muon_rate: NonNegativeFloat
    adam_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat = 0
    sides: Annotated[list[Annotated[int, Field(ge=8, le=SIDE)]], Field(min_length=1)] | None = None
    flip: bool = False
    shift: Annotated[int, Field(ge=0, lt=SIDE)] = 0
    autoaugment: Share = 0
    damage: Share = 0


class Labelled(Schedule):
    """How a network is trained on the labels."""

    outliers: Annotated[float, Field(ge=0, lt=1)] = 0


class Task(Labelled):
    front: Front = "plain"
    front_step: Annotated[float, Field(ge=0.25, le=16)] | None = None
    noise: NonNegativeFloat = 0
    seed: Annotated[int, Field(ge=0, lt=1 << 31)] = 0
    blocks: Annotated[int, Field(ge=1, le=64)]
    dropout: Annotated[float, Field(ge=0, lt=1)]


class Teacher(Schedule):
    dropout: Annotated[float, Field(gt=0, lt=1)]
    samples: PositiveInt


class Student(Schedule):
    pictures: Several | None = None


class SensorStudent(Student):
    noise: PositiveFloat
    other_damage: Share
    undamaged: Share
    crisp: Share


class ModelStudent(Student, Labelled):
    from_task: bool

    @model_validator(mode="after")
    def _copies_only_the_teacher_without_outliers(self) -> Self:
        if not self.outliers and not self.from_task:
            raise ValueError("with outliers = 0 it copies the teacher, so leave out from_task")
        return self


class Quantisation(Table):
    pictures: Annotated[int, Field(ge=2, le=2048)]
    mean_weight: MeanWeight
    keep_leak: bool


class Calibration(Table):
    false_alarms: Annotated[float, Field(ge=0.05, le=0.5)]
    """A lower rate cannot be set from the fewest pictures that a run keeps back."""
    unknown: PositiveInt | None = None


class Recipe(Table):
    task: Task
    teacher: Teacher
    sensornet: SensorStudent
    modelnet: ModelStudent
    quantisation: Quantisation
    calibration: Calibration


def read(changes: Path | None = None, base: str | None = None) -> Recipe:
    """The default recipe or that named `base`, with the keys replaced that `changes` has: a file, or else a name."""
    tables = read(NAMED[base]).model_dump() if base else tomllib.loads(NAMED["default"].read_text())
    if changes and not changes.is_file():
        changes = NAMED.get(str(changes), changes)
    try:
        for name, table in tomllib.loads(changes.read_text("utf-8-sig") if changes else "").items():
            tables[name] = tables.get(name, {}) | table if isinstance(table, dict) else table
        return Recipe.model_validate(tables)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UserError(f"{changes}: {error}; a recipe must be TOML in UTF-8") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{changes}: {key!r}: {first['msg']}; docs/training.md lists the keys") from error
