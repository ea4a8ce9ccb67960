"""What a change would have done to the recorded jobs.

`setups` finds what each of the two replays goes by, `renames` carries the jobs over to the change's names, and
`comparison` puts the results side by side, with what `use` has added up.
"""
