"""`builtin:stories`: a synthetic corpus that a tiny model visibly learns, made for a vocabulary of 512.

A story keeps to one topic, hero and deed, which tells a true next sentence from a random one. Its six events come in
a fixed order, each with its own opening words, which tells a pair from the same pair swapped. Stems take several
endings, and the vocabulary is too small to hold every form, so that words split into pieces.
"""

import random
from collections.abc import Iterator, Sequence

STORIES = 20_000
HEROES = ("Ann", "Ben", "Eva", "Ian", "Joe", "Kim", "Lee", "Tom")
TOPICS = (  # verbs, then things
    ("plant pick water weed", "seed bean pea turnip"),
    ("cook boil peel roast", "egg yam leek onion"),
    ("sail moor row steer", "boat raft ship canoe"),
    ("paint clean seal repair", "wall door pot window"),
    ("play sound record perform", "harp song lute drum"),
    ("print edit sign review", "book page poem novel"),
    ("weld bolt melt hammer", "pipe rod beam chain"),
    ("herd milk shear groom", "goat cow lamb llama"),
    ("sew mend fold darn", "coat hat sock shirt"),
    ("trawl spear land haul", "eel crab ray squid"),
    ("hunt track stalk follow", "bear boar hare badger"),
    ("climb scout walk survey", "hill peak rock cliff"),
    ("kick roll head block", "ball ring puck shot"),
    ("count mint earn borrow", "coin bill cent pound"),
    ("saw sand stack drill", "log oak plank trunk"),
    ("test heat filter blend", "oil salt acid sample"),
)
EVENTS = (
    ("First {hero} {verb}ed {thing}s.", "Once {hero} was {thing}less."),
    ("Then {hero} kept {verb}ing {thing}s.", "Then the {verb}er {other}ed."),
    ("Soon the {thing}s were {verb}ed.", "Soon {hero} was {other}ing."),
    ("But no {thing} was {other}able.", "But the {other}ers left."),
    ("So {hero} re{verb}ed the {thing}s.", "So the {other}er helped {hero}."),
    ("Now {hero} {verb}s {thing}s.", "Now {hero} is the {verb}er."),
)


def generate_stories(seed: int = 0) -> Iterator[str]:
    draw = random.Random(seed).random  # the one method whose sequence Python promises to keep

    def choose(options: Sequence[str]) -> str:
        return options[int(draw() * len(options))]

    for _ in range(STORIES):
        verbs, things = (words.split() for words in TOPICS[int(draw() * len(TOPICS))])
        hero, thing, verb = choose(HEROES), choose(things), choose(verbs)
        yield "\n".join(
            choose(event).format(hero=hero, thing=thing, verb=verb, other=choose(verbs)) for event in EVENTS
        )
