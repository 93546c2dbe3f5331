"""A screenshot for the judge. It needs the `capture` extra, and Chromium on PATH."""

from reeval_pipeline import evaluate, expect, fake_harness

PAGE = '<h1>Sign in</h1><label>Email <input type="email"></label> <button>Continue</button>\n'


@evaluate("builds a sign-in page", harness=fake_harness(files={"index.html": PAGE}), tags=["browser"])
async def sign_in(c):
    await c.send("Build a sign-in page in index.html.")
    shot = await c.capture(await c.serve("python3 -m http.server --bind 127.0.0.1 $PORT"), name="sign-in")
    expect(await c.judge("Does the page show an email field and a button?", artifacts=[shot])).to_pass()
