"""`ado import` of the PyTorch profiler's traces. The ranks of one job make one run."""

import re
from collections.abc import Sequence

from ado.model.reader import Imported, ImportOptions
from ado.system.userfile import UserFile
from ado.timeline.torch.trace import RankTrace, merge_ranks, read_trace

_CLUES = re.compile(r'"(traceEvents|deviceProperties|distributedInfo|ph)"\s*:')


def recognises(file: UserFile) -> bool:
    return file.preview.lstrip().startswith(("{", "[")) and _CLUES.search(file.preview) is not None


def read(files: Sequence[UserFile], options: ImportOptions) -> list[Imported]:
    from ado.timeline.run import import_timeline

    jobs: list[list[RankTrace]] = []
    for trace in map(read_trace, files):
        if jobs and trace.joins(jobs[-1]):
            jobs[-1].append(trace)
        else:
            jobs.append([trace])
    return [
        import_timeline(merge_ranks(job), "torch", [trace.file for trace in job], options) for job in jobs
    ]
