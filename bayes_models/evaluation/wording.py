"""Format the numbers in the sentences of verdicts."""


def format_estimate(value: float, *bounds: float, percentage: float = 95) -> str:
    """Format a value and, if given, the two bounds of its interval."""
    digits = 3 if max(map(abs, (value, *bounds))) < 0.2 else 2
    value_text, *bound_texts = (f"{number:z.{digits}f}" for number in (value, *bounds))
    if not bounds:
        return value_text
    return f"{value_text} ({percentage:g}% interval {' to '.join(bound_texts)})"
