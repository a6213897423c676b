"""The base of every JSON document that a dataset stores."""

from pydantic import BaseModel, ConfigDict


class Document(BaseModel):
    """Unknown keys are ignored, so that adding one needs no new format version."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="null")
