"""`dataforge doctor`."""

import json
from typing import Annotated

import typer
from rich.filesize import decimal

from dataforge.cli.flags import with_flags
from dataforge.cli.printing import print_table, show
from dataforge.core.errors import DataforgeError
from dataforge.core.wording import counted


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print the same facts as JSON.")] = False) -> None:
    """Check this installation and its GPUs, and say what to install. Paste the output into a bug report."""
    from dataforge.inspection.doctor import diagnose

    found = diagnose()
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(", ".join(f"{name} {version or 'missing'}" for name, version in found["versions"].items()))
        show(found["system"])
        vectors = f"{found['vector_bits']}-bit vectors{' and bfloat16' if found['bfloat16'] else ''}"
        show(f"CPU: {counted(found['cores'], 'core')} with {vectors}, {decimal(found['memory'])} of memory")
        show(f"GPU: {'; '.join(found['gpus'])}. {found['usable_gpus']} usable" if found["gpus"] else "GPU: none")
        driver = f"the driver runs up to {found['driver_cuda']}" if found["driver_cuda"] else "no NVIDIA driver"
        show(f"CUDA: PyTorch is built for {found['pytorch_cuda'] or 'none'}; {driver}")
        show(
            "Extras: " + "; ".join(f"{name}: {has or 'not installed'}" for name, has in found["extras"].items()) + "\n"
        )
        rows = [
            (check["kind"], check["device"], "ok" if check["passed"] else "FAILED", with_flags(check["result"]))
            for check in found["checks"]
        ]
        print_table(["kind", "device", "check", ""], rows, text_columns=4)
        for advice in found["advice"]:
            show(f"\n{with_flags(advice)}")
    if failed := sum(not check["passed"] for check in found["checks"]):
        raise DataforgeError(f"{counted(failed, 'check')} failed.")
