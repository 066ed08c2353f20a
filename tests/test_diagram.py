"""The flow diagram, judged from its SVG alone."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from diagram_models import MODELS, from_text

import stochcomp as sc


def parts_of(model):
    """The group of marks for each state and for each arrow, by its title."""
    groups = ElementTree.fromstring(model.diagram().svg)[0]
    return [(group.findtext("{*}title"), group) for group in groups]


def boxes_of(model):
    rects = [(group.findtext("{*}text"), group.find("*/{*}rect")) for _, group in parts_of(model)]
    keys = ("x", "y", "width", "height")
    return {name: [float(r.get(key)) for key in keys] for name, r in rects if r is not None}


def lines_of(model):
    """Each arrow's title, its path element, and points along it."""
    u = np.linspace(0, 1, 200)[:, None]
    for title, group in parts_of(model):
        if group.find("*/{*}rect") is None:
            path = group.find("*/{*}path")
            a, b, c, d = np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(4, 2)
            yield title, path, (1 - u) ** 3 * a + 3 * u * (1 - u) * ((1 - u) * b + u * c) + u**3 * d


def inside(points, box, margin=0):
    x, y, width, height = box
    return (
        abs(points - [x + width / 2, y + height / 2]) < [width / 2 + margin, height / 2 + margin]
    ).all(-1)


def ends_of(model, dashed=False):
    """By transition, the boxes at the two ends of each of its lines."""
    boxes, found = boxes_of(model), set()
    for title, path, points in lines_of(model):
        if bool(path.get("stroke-dasharray")) == dashed:
            ends = ("".join(s for s in boxes if inside(p, boxes[s], 9)) for p in points[[0, -1]])
            found.add((title.partition(":")[0], *ends))
    return found


@pytest.mark.parametrize("name", MODELS)
def test_every_state_is_in_the_frame_and_nothing_runs_through_a_box(name):
    model = MODELS[name]()
    boxes, svg = boxes_of(model), model.diagram().svg
    frame = [float(n) for n in ElementTree.fromstring(svg).get("viewBox").split()]
    assert list(boxes) == list(model.states) and svg in model._repr_html_()
    assert 0.7 * frame[2] < 360  # it fits a phone without scrolling
    for box in boxes.values():
        assert inside(np.array([box[:2], np.add(box[:2], box[2:])]), frame).all()
    for a, b in itertools.combinations(boxes.values(), 2):
        assert abs(a[0] - b[0]) > max(a[2], b[2]) or abs(a[1] - b[1]) > a[3]
    for _, _, points in lines_of(model):
        assert inside(points, frame).all()
        assert not any(inside(points, box).any() for box in boxes.values())


def test_arrows_join_the_right_boxes_the_right_way_round():
    assert ends_of(MODELS["vital_seirs"]()) == {
        ("birth", "", "S"),
        ("infection", "S", "E"),
        ("onset", "E", "I"),
        ("recovery", "I", "R"),
        ("waning", "R", "S"),
        *((f"{state} dies", state, "") for state in "SEIR"),
    }
    assert {("vaccination", "S", "V"), ("import", "", "I")} < ends_of(MODELS["campaign"]())
    assert {("vaccination", "doses", ""), ("infection", "", "C")} < ends_of(MODELS["supplies"]())
    assert ("ageing R", "R", "R") in ends_of(MODELS["ageing"]())


def test_dashed_lines_come_from_what_carries_infection():
    assert ends_of(sc.models.cholera(), True) == {("shedding", "I", "W"), ("infection", "W", "")}
    assert ends_of(sc.models.host_vector(), True) == {
        ("infection", "Iv", ""),
        ("vector_infection", "I", ""),
    }
    assert ends_of(sc.models.open_sir(), True) == {("infection", "I", "")}


def test_the_course_of_the_disease_is_one_row_and_a_long_one_a_column():
    x, y, *_ = np.transpose([*boxes_of(MODELS["vital_seirs"]()).values()])
    assert (np.diff(x) > 0).all() and np.ptp(y) == 0
    steps = {f"step {a}": f"{a} -> {b} @ {a}" for a, b in itertools.pairwise("ABCDEFGH")}
    x, y, *_ = np.transpose([*boxes_of(from_text("A B C D E F G H", **steps)).values()])
    assert (np.diff(y) > 0).all() and np.ptp(x) == 0


@pytest.mark.parametrize("name", ['"><script>x</script>', "a & b ]]>", "$x$ 感染"])
def test_names_stay_text(name):
    model = sc.Model({"I": 1}, {}, {name: "I -> @ I"}, dims={"age": [name, "old"]})
    root = ElementTree.fromstring(model.diagram().svg)
    assert name in [each.text for each in root.findall(".//{*}text")]
    assert not root.findall(".//{*}script") and "<script" not in model._repr_html_()


def test_a_huge_model_is_shown_without_a_diagram():
    states = [f"X{k}" for k in range(31)]
    model = from_text(" ".join(states), out="X0 -> @ X0")
    assert "No diagram: the model has 31 states" in model._repr_html_()
    assert "<svg" not in model._repr_html_() and "<math" in model._repr_html_()
    with pytest.raises(sc.ModelError, match="at most 30"):
        model.diagram()


def test_it_is_saved_as_svg_only(tmp_path):
    diagram = sc.models.sir().diagram()
    diagram.save(tmp_path / "sir.svg")
    assert ElementTree.parse(tmp_path / "sir.svg").getroot().tag.endswith("}svg")
    with pytest.raises(sc.ModelError, match=r"must end in \.svg"):
        diagram.save(tmp_path / "sir.png")
