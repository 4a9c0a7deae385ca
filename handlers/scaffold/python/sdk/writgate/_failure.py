"""The one exception that ends a step in an orderly way."""


class Failure(Exception):
    """Why a step cannot be done. Any other exception counts as a crash.

    `code` is kebab-case. The agent reads `message`: name the cause and, where there is one, the
    remedy.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
