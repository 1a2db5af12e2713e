"""What a call costs: by the config's `price`, or else by the list that genai-prices bundles."""

from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.settings import Actor


def _dollars(actor: Actor, input_tokens: int, output_tokens: int) -> float | None:
    if actor.price:
        return (input_tokens * actor.price.input + output_tokens * actor.price.output) / 1e6
    if actor.is_local or not actor.name:
        return 0 if actor.is_local else None
    import genai_prices  # it takes most of a second

    provider, colon, model = actor.name.partition(":")
    usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        price = genai_prices.calc_price(usage, model or actor.name, provider_id=provider if colon else None)
    except LookupError:
        return None
    return float(price.total_price)


def is_known(actor: Actor) -> bool:
    return _dollars(actor, 1, 1) is not None


def priced(actor: Actor, input_tokens: int, output_tokens: int) -> Usage:
    dollars = _dollars(actor, input_tokens, output_tokens)
    tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return Usage(calls=1, **tokens, dollars=dollars or 0, unpriced_calls=int(dollars is None))
