"""Where a model samples."""

import re

from lulc_explorer.errors import SettingError


def check_device(device: str) -> str:
    """The device that a setting stands for: ``"cpu"``, or ``"cuda:N"`` for a GPU that is present.

    ``"auto"`` is the CPU even beside a GPU, since the compiled sampler is the fast one.
    """
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device):
        raise SettingError(f"The device must be auto, cpu, cuda or cuda:N, not {device!r}.")
    if device in ("auto", "cpu"):
        return "cpu"
    import torch  # slow to import

    index, count = int(device.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        found = f"only {', '.join(f'cuda:{each}' for each in range(count))}" if count else "no CUDA GPU"
        raise SettingError(f"The device {device} is not available: torch finds {found}, so choose cpu.")
    return f"cuda:{index}"
