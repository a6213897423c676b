"""What a record holds beside its image. Each task is one module, and `base.Task` says what it has to answer."""

from shardwright.tasks.base import Task
from shardwright.tasks.boxes import Boxes
from shardwright.tasks.classes import SingleClass
from shardwright.tasks.masks import Masks
from shardwright.tasks.multi_label import MultiLabel
from shardwright.tasks.regression import Regression

TASKS: dict[str, Task] = {task.name: task for task in (SingleClass(), MultiLabel(), Regression(), Boxes(), Masks())}
