"""The plain functions behind the stages of a build. None of them needs Beam."""
