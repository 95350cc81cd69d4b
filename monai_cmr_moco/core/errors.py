"""Errors that are the user's to fix. The command line prints them as one sentence, without a traceback."""


class MocoError(ValueError):
    """A problem with the input or the settings. The message names the file or option, the cause and the fix."""


class StudyError(MocoError):
    """A problem that costs one study; the others go on.

    Args:
        message: One sentence for the user, free of identifiers from image headers.
        cause: A few fixed words, such as ``"no long-axis view"``, by which a cohort's failures are counted.
            They name no study and no file, since they appear in aggregate reports.
    """

    def __init__(self, message: str, cause: str = "bad input") -> None:
        super().__init__(message)
        self.cause = cause
