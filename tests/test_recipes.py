from pathlib import Path

import pytest

from distill_depth import UserError
from distill_depth.config.recipes import describe_recipe, flatten, load_recipe, recipe_names
from distill_depth.config.schema import Recipe
from distill_depth.io.yaml_files import MAX_BYTES, format_yaml

CLEAN = """\
# Größere Bilder
extends: micro
model:
  size: [96, 128]
  pretrained: false
optimiser:
  learning_rate: 0.0001
steps: 1000
"""


@pytest.fixture
def write(tmp_path):
    def write(content, name="mine.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def weights(terms):
    return {name: term.weight for name, term in terms.items()}


@pytest.mark.parametrize("name", recipe_names())
def test_a_shipped_recipe_is_described_and_survives_being_saved(name, write):
    recipe = load_recipe(name)
    assert describe_recipe(name).endswith(".")
    assert load_recipe(write(format_yaml(recipe.model_dump(mode="json")))) == recipe
    assert load_recipe(recipe) == recipe


def test_overrides_beat_the_file_which_beats_its_parents(write):
    write("extends: micro\nbatch_size: 4\nseed: 1\nmodel: {dropout: 0.1}", "base/parent.yaml")
    child = write("extends: base/parent.yaml\nbatch_size: 6\nseed: 2")
    recipe = load_recipe(child, ["seed=3"])
    assert (recipe.seed, recipe.batch_size, recipe.model.dropout) == (3, 6, 0.1)
    assert (recipe.model.encoder, recipe.accumulate) == ("micro", Recipe().accumulate)


def test_overrides_may_be_a_mapping():
    assert load_recipe("micro", {"model.size": (32, 40), "loss.l1": 2}) == load_recipe(
        "micro", ["model.size=[32,40]", "loss.l1 = 2"]
    )


def test_a_later_budget_replaces_an_earlier_one():
    recipe = load_recipe("morera-unet", ["steps=5", "minutes=2"])
    assert (recipe.steps, recipe.epochs, recipe.minutes) == (None, None, 2)


def test_a_recipe_that_stands_alone_states_its_terms_and_a_child_edits_them(write):
    parent = write("loss: {l1: 1, sobel: 2}", "parent.yaml")
    assert weights(load_recipe(parent).loss) == {"l1": 1, "sobel": 2}
    child = write("extends: parent.yaml\nloss: {l1: null, berhu: 3}")
    assert weights(load_recipe(child).loss) == {"sobel": 2, "berhu": 3}


def test_a_terms_weight_and_other_fields_change_apart():
    sobel = load_recipe("morera-unet", ["loss.sobel=0.5"]).loss["sobel"]
    assert (sobel.weight, sobel.options) == (0.5, {"linear_range": 10})
    late = load_recipe("micro", ["loss.l1=2", "loss.l1.start=3 epochs"]).loss["l1"]
    assert (late.weight, late.start) == (2, "3 epochs")


def test_a_new_part_drops_the_old_parts_options():
    model = load_recipe("shaffer-lassen-dinov2", ["model.encoder=micro"]).model
    assert model.encoder_options == {}
    assert model.decoder_options == {"convolutions": [2, 2, 2, 1]}


def test_flatten_gives_overrides_that_rebuild_the_recipe():
    recipe = load_recipe("teacher")
    assert load_recipe("small", flatten(recipe.model_dump())) == recipe


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        f"---\n\n{CLEAN}\n\n...\n",
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("1000", '"1000"').replace("false", "No"),
        CLEAN.replace("1000", "1_000").replace("micro", "Micro"),
        CLEAN.replace(" [96, 128]", "\n    - 96\n    - 128"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, saved):
    recipe = load_recipe(write(saved))
    assert recipe == load_recipe(write(CLEAN, "clean.yaml"))
    assert (recipe.model.size, recipe.optimiser.learning_rate) == ((96, 128), 1e-4)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("cp1252"), "not valid YAML"),
        (CLEAN.replace("  size", "\tsize"), "line 4"),
        (CLEAN.replace("0.0001", "0,0001"), "learning_rate.*'0,0001'"),
        (CLEAN.replace("learning_rate", "learning-rate"), "Did you mean 'optimiser.learning_rate'"),
        (CLEAN.replace("optimiser", "optimizer"), "Did you mean 'optimiser'"),
        (CLEAN + "epochs: 2", "only one of steps, epochs and minutes"),
        (CLEAN + "steps: 5", "steps is given twice"),
        ("", "`key: value` lines"),
        ("- micro", "`key: value` lines"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: !!python/name:os.getcwd", "not valid YAML"),
        pytest.param("#" * (MAX_BYTES + 1), "too large", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(write, saved, message):
    with pytest.raises(UserError, match=message) as caught:
        load_recipe(write(saved))
    assert "mine.yaml" in str(caught.value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("batchsize=4", "Did you mean 'batch_size'"),
        ("model.encodr=micro", "Did you mean 'model.encoder'"),
        ("loss.sobel.wieght=1", "Did you mean 'loss.sobel.weight'"),
        ("batch_size", "KEY=VALUE"),
        ("batch_size=many", "batch_size.*'many'"),
        ("minutes=.nan", "minutes"),
        ("minutes=1:30", "minutes"),
        ("steps=0", "steps"),
        ("loss.sobel=-1", "loss.sobel"),
        ("loss.sobel.start=soon", "loss.sobel.start"),
        ("model.size=[48,", "model.size is not valid YAML"),
        ("model.colour_in_bottleneck=false", "needs a second_encoder"),
    ],
)
def test_a_bad_override_says_what_is_wrong(override, message):
    with pytest.raises(UserError, match=message):
        load_recipe("micro", [override])


def test_an_unknown_recipe_is_told_from_a_missing_file():
    with pytest.raises(UserError, match="Did you mean 'morera-2020'"):
        load_recipe("morera2020")
    with pytest.raises(UserError, match=r"absent\.yaml does not exist"):
        load_recipe("absent.yaml")


def test_the_manual_names_every_setting():
    manual = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
    terms = ("loss.", "relative_loss.", "distil.hints.", "distil.pseudo.")
    settings = [key for key in flatten(Recipe().model_dump()) if not key.startswith(terms)]
    assert [key for key in settings if f"`{key}`" not in manual] == []
