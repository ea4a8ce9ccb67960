"""The dashboard's chart: what each queue has had in use, stacked over time."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from reconciler.model.quantities import UNIT
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.model.views import Sample
from reconciler.reports.charts.svg import FAINT, PALETTE, Canvas, Scale, shorten, ticks

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 840, 56, 800, 36, 196
_OTHERS = "#b0b0b0"
_STEPS = (5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)


def use_chart(samples: Sequence[Sample], now: int) -> str:
    """The SVG of the accelerators in use, or of the CPUs if no job had an accelerator."""
    accelerated = any(sample.accelerators for sample in samples)
    uses = [sample.accelerators if accelerated else sample.cpu for sample in samples]
    title = f"{'Accelerators' if accelerated else 'CPUs'} in use, by queue (UTC)"
    # The latest sample needs some width to be seen.
    end = now + max(MINUTE, (now - samples[0].at) // 50)
    start = min(samples[0].at, end - 30 * MINUTE)
    peak = max(1, *(sum(use.values()) / UNIT for use in uses))
    canvas, x, y = Canvas(_WIDTH, title), Scale(start, end, _LEFT, _RIGHT), Scale(0, peak * 1.05, _BOTTOM, _TOP)
    canvas.text(_LEFT, 20, title, bold=True)
    for value in ticks(0, peak * 1.05, 5):
        canvas.line(_LEFT, y(value), _RIGHT, y(value))
        canvas.text(_LEFT - 6, y(value) + 4, f"{value:,}", "end", colour=FAINT)
    step = next((step for step in _STEPS if step * 7 >= end - start), DAY)
    for time in range(start + -start % step, end + 1, step):
        canvas.line(x(time), _BOTTOM, x(time), _BOTTOM + 4, FAINT)
        label = datetime.fromtimestamp(time, UTC).strftime("%H:%M" if time % DAY else "%Y-%m-%d")
        canvas.text(x(time), _BOTTOM + 18, label, "middle", colour=FAINT)
    totals = Counter[str]()
    for use in uses:
        totals.update({name: amount for name, amount in use.items() if name})
    names = sorted(name for name, _ in totals.most_common(len(PALETTE)))
    layers = [(PALETTE[i], name, [use.get(name, 0) / UNIT for use in uses]) for i, name in enumerate(names)]
    rest = [sum(amount for name, amount in use.items() if name not in names) / UNIT for use in uses]
    if any(rest):
        layers.append((_OTHERS, "other queues", rest))
    canvas.stack([*(x(each.at) for each in samples), x(end)], ((colour, values) for colour, _, values in layers), y)
    bottom = canvas.legend(_LEFT, _BOTTOM + 42, ((colour, shorten(name, 30)) for colour, name, _ in layers))
    return canvas.render(bottom + 12)
