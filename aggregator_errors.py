"""The one error that all three packages raise. It stands outside, since `streams` and `experts` import no other."""


class InputError(ValueError):
    """A mistake in the user's data or settings. Any other exception is a bug in this package.

    >>> from aggregator import Aggregator
    >>> try:
    ...     Aggregator("squid")
    ... except InputError as mistake:
    ...     print(mistake)
    unknown rule 'squid'; did you mean 'squint'?
    """
