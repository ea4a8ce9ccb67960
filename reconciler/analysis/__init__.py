"""What can be learnt from a decision: when jobs will start, what is in their way, and what a change would do.

This package reads decisions, and makes one only as a trial. No admission waits for it, and no step comes out of it.
"""
