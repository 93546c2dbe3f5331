"""A check that runs the agent's code, a judge, and what a skill adds."""

from reeval_pipeline import environment, evaluate, expect, fake_harness, group

GREET = 'greet() { echo "Hello, $1"; }\n'
SKILL = "---\nname: tested\ndescription: Use when you add a function.\n---\nAdd a test, and run it.\n"
TEST = '. ./greet.sh\n[ "$(greet Ada)" = "Hello, Ada" ]\n'

agent = fake_harness(
    files={"greet.sh": GREET},
    text="Added greet to greet.sh.",
    with_skill={
        "files": {"greet.sh": GREET, "test.sh": TEST},
        "run": ["sh test.sh"],
        "text": "Added and tested greet.",
    },
)

with group("greet", harness=agent, judge={"threshold": 0.9}):

    @evaluate("greets $case", cases=["Ada", "Grace"])
    def greets(c, name):
        c.send("Write greet.sh, with a function greet that takes a name.")
        expect(c.exec(f". ./greet.sh && greet {name}").stdout).to_equal(f"Hello, {name}\n")
        expect(c.judge("Does the final message say what changed?")).to_pass()

    @evaluate(
        "tests its work",
        environment=[environment("plain"), environment("with skill", skills={"tested": SKILL})],
        baseline="plain",
        runs=4,
    )
    async def tests_its_work(c):
        turn = await c.send("Write greet.sh, with a function greet that takes a name.")
        expect(turn).to_have_changed("test*")
        expect(turn).to_have_run("test.sh")
