"""Salt's exceptions."""

from __future__ import annotations

from typing import Any


class SaltException(Exception):
    def __init__(self, message: Any = "", *details: Any) -> None:
        super().__init__(str(message), *details)
        self.message = self.strerror = str(message)


class CommandExecutionError(SaltException):
    """A function could not do its work. `info` is shown after the message."""

    def __init__(self, message: Any = "", info: Any = None) -> None:
        self.error = self.strerror_without_changes = str(message)
        self.info = info
        if info:
            from .utils import json

            details = json.dumps(info, indent=4, default=str)
            message = f"{self.error.rstrip('.')}. Additional info follows:\n\n{details}"
        super().__init__(message)


class SaltInvocationError(SaltException, TypeError):
    """A function was given bad arguments."""


class SaltSystemExit(SystemExit):
    def __init__(self, code: int = 0, msg: str | None = None) -> None:
        super().__init__(code)
        self.message = msg


class ArgumentValueError(CommandExecutionError):
    pass


class CheckError(CommandExecutionError):
    pass


class AuthenticationError(SaltException):
    pass


class AuthorizationError(SaltException):
    pass


class CommandNotFoundError(SaltException):
    pass


class EauthAuthenticationError(SaltException):
    pass


class FileLockError(SaltException):
    pass


class FileserverConfigError(SaltException):
    pass


class LoaderError(SaltException):
    pass


class MinionError(SaltException):
    pass


class NotImplemented(SaltException):
    pass


class PkgParseError(SaltException):
    pass


class PublishError(SaltException):
    pass


class SaltCacheError(SaltException):
    pass


class SaltClientError(SaltException):
    pass


class SaltClientTimeout(SaltException):
    pass


class SaltConfigurationError(SaltException):
    pass


class SaltDaemonNotRunning(SaltException):
    pass


class SaltMasterError(SaltException):
    pass


class SaltNoMinionsFound(SaltException):
    pass


class SaltRenderError(SaltException):
    pass


class SaltReqTimeoutError(SaltException):
    pass


class SaltRunnerError(SaltException):
    pass


class SaltWheelError(SaltException):
    pass


class TemplateError(SaltException):
    pass


class TimedProcTimeoutError(SaltException):
    pass


class TimeoutError(SaltException):
    pass


class SaltSyndicMasterError(SaltException):
    pass


class SaltMasterUnresolvableError(SaltException):
    pass


class MasterExit(SaltException):
    pass


class InvalidKeyError(SaltException):
    pass


class GitLockError(SaltException):
    pass


class GitRemoteError(SaltException):
    pass


class TokenAuthenticationError(SaltException):
    pass


class TokenExpiredError(SaltException):
    pass


class SaltDeserializationError(SaltException):
    pass


class SaltValidationError(SaltException):
    pass


class UnsupportedAlgorithm(SaltException):
    pass


class SaltCloudException(SaltException):
    pass


class SaltCloudSystemExit(SaltCloudException):
    pass


class SaltCloudConfigError(SaltCloudException):
    pass


class SaltCloudNotFound(SaltCloudException):
    pass


class SaltCloudExecutionTimeout(SaltCloudException):
    pass


class SaltCloudExecutionFailure(SaltCloudException):
    pass


class SaltCloudPasswordError(SaltCloudException):
    pass


class InvalidConfigError(CommandExecutionError):
    pass


class InvalidEntityError(CommandExecutionError):
    pass


class MissingSmb(SaltException):
    pass


class LoggingRuntimeError(SaltException):
    pass


class CodePageError(CommandExecutionError):
    pass
