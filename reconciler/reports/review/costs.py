"""What all the jobs of a review may cost together."""

from reconciler.model.money import Cost, total_cost
from reconciler.model.phases import Action
from reconciler.model.views import JobChange, Review
from reconciler.reports.money import cost_text
from reconciler.reports.text import count


def total_price(review: Review) -> Cost | None:
    """The most that one attempt of each of the review's jobs can cost. None with no prices, or no such job."""
    jobs = _to_pay_for(review)
    return total_cost(job.price or Cost() for job in jobs) if jobs else None


def total_sentence(review: Review) -> str:
    """The sentence on that total, with how many jobs it leaves out. It is empty if there is no total."""
    jobs = _to_pay_for(review)
    if not jobs:
        return ""
    prices = [job.price for job in jobs if job.price and job.price.amount is not None]
    unbounded = sum(job.price is None for job in jobs)
    most = f"at most {cost_text(total_cost(prices))} for {count(len(prices), 'job')}, at one attempt each"
    left_out = {"no price": len(jobs) - len(prices) - unbounded, "no time limit": unbounded}
    others = "".join(f"; {count(number, 'job')} with {why}" for why, number in left_out.items() if number)
    return f"Cost: {most if prices else 'unknown'}{others}."


def _to_pay_for(review: Review) -> list[JobChange]:
    """The jobs that start or wait. With a base, only those that the change adds or edits."""
    if not review.has_prices:
        return []
    waiting = (job for job in review.jobs if job.row.action in (Action.START, Action.WAIT) and not job.never)
    return [job for job in waiting if job.change != "affected" and job.file]
