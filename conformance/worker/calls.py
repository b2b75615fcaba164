"""What a task's end means, in whichever process it ran."""

import traceback
from collections.abc import Callable
from typing import Any

from tensorproof.conformance.core.replies import ContractError, Fault, FaultError
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.core.stacks import raised_by, refusal_of, show_to_watcher, stack_of


def reply_of(task: Callable[[], Any]) -> Any:
    """The task's result, or else the `Refusal` or `Fault` that its exception stands for."""
    try:
        return task()
    except ContractError as error:
        return Fault(Outcome.ADAPTER_ERROR, str(error))
    except FaultError as error:
        return error.args[0]
    except MemoryError as error:
        # The frames may hold all the memory that there is.
        traceback.clear_frames(error.__traceback__)
        show_to_watcher(error)
        message = f"an allocation far beyond the input's size failed: {raised_by(error)}"
        return Fault(Outcome.MEMORY, message, stack=stack_of(error))
    except Exception as error:
        return refusal_of(error)
    except BaseException as error:
        show_to_watcher(error)
        message = f"{raised_by(error)}, which is no ordinary exception"
        return Fault(Outcome.CRASH, message, stack=stack_of(error))
