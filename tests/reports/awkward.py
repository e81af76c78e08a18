"""A sweep with markup, formulas and Japanese wherever a user's text can get in."""

import random

from reports.made_up import full_run, write_sweep

MARKUP = "<img src=x onerror=top.ran=1>"
NAMES = ["=1+1", "<script>top.ran=1</script> | *b* &amp;", r"_$\frac$_ [x](y) \input{z} 5% #~" + "w" * 60, "日本語"]
QUESTION = "</title><b>Does</b> `$body` help? #"
ERROR = '<img src="x"> in __init__'
COMMAND = "bert-jax sweep '</pre>'\n```\n<i>"
TASK = f'@"{MARKUP}感情'
TOKEN = "<i>*a*"


def write_awkward(folder):
    draws, tasks, text = random.Random(0), ["sst2", TASK], f"{MARKUP.replace(' ', '/')} {TOKEN} b"
    runs = [[*(full_run(draws, n / 100, tasks, text) for _ in range(2)), {"state": ERROR}] for n in range(len(NAMES))]
    runs[0][0]["tasks"]["sst2"]["notes"] = [MARKUP]
    return write_sweep(
        folder,
        dict(zip(NAMES, runs, strict=True)),
        varied=["mask.rate", "data.column"],
        settings=[{"mask.rate": rate, "data.column": column} for rate in (0.15, 0.4) for column in (MARKUP, "本文")],
        question=QUESTION,
        command=COMMAND,
        tasks=[{"name": name, "metric": "accuracy"} for name in tasks],
        margin=0.01,
        citation=MARKUP,
        published={NAMES[0]: {MARKUP: 84.4}},
    )
