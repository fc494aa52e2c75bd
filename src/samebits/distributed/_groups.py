"""Recognises the caller's group. An engine is imported only by its own groups."""

import sys
from typing import Any

from samebits.distributed._link import Link


def link_of(group: Any) -> Link:
    mpi, dist = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi and isinstance(group, mpi.Comm):
        from samebits.distributed._mpi import MpiLink

        return MpiLink(group)
    if dist and dist.is_available() and dist.is_initialized():
        if isinstance(group, int) and group == dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError(
                "This rank is not a member of the process group. Make the call on its members only."
            )
        if group is None or isinstance(group, dist.ProcessGroup):
            from samebits.distributed._torch import link_to

            return link_to(dist.group.WORLD if group is None else group)
    if group is None:
        raise ValueError(
            "group=None stands for torch.distributed's default group, and there is none yet. "
            "Call torch.distributed.init_process_group() first, or pass an mpi4py communicator."
        )
    raise TypeError(
        "group must be an mpi4py communicator such as MPI.COMM_WORLD, or a torch.distributed "
        f"process group such as group.WORLD or mesh.get_group(), not {type(group).__name__}."
    )
