"""Small SBML documents, and libroadrunner's curves for them."""

import libsbml
import numpy as np
import roadrunner

import stochcomp as sc

math = libsbml.parseL3Formula


def made(element, **attributes):
    for name, value in attributes.items():
        setter = getattr(element, f"set{name[0].upper()}{name[1:]}")
        assert setter(math(value) if name == "math" else value) == 0, name
    return element


def document(species, reactions=(), params=None, size=1.0, events=(), level=(3, 1), **assignments):
    """Species are amounts, or dicts of attributes. Reactions are 'A + 2 B <-> C @ law'."""
    doc = libsbml.SBMLDocument(*level)
    sbml = made(doc.createModel(), id="model")
    made(sbml.createCompartment(), id="V", constant=True, **({"size": size} if size else {}))
    for name, given in species.items():
        is_plain = not isinstance(given, dict)
        usual = {"hasOnlySubstanceUnits": is_plain, "boundaryCondition": False, "constant": False}
        given = {"initialAmount": given} if is_plain else given
        made(sbml.createSpecies(), id=name, compartment="V", **usual | given)
    changed = {name for event in events for name in event[1]}
    changed |= {name for kind in ("rules", "rates", "free") for name in assignments.get(kind, ())}
    sbml.getCompartment(0).setConstant("V" not in changed)
    for name, value in (params or {}).items():
        known = {} if value is None else {"value": value}
        made(sbml.createParameter(), id=name, constant=name not in changed, **known)
    slow = {} if level == (3, 2) else {"fast": False}
    for k, text in enumerate(reactions):
        sides, law = text.split("@")
        reaction = made(sbml.createReaction(), id=f"r{k}", reversible="<" in sides, **slow)
        creators = reaction.createReactant, reaction.createProduct
        for side, create in zip(sides.replace("<", "").split("->"), creators, strict=True):
            for *count, name in (term.split() for term in side.split("+") if term.strip()):
                made(create(), species=name, stoichiometry=float(*count or [1])).setConstant(True)
        made(reaction.createKineticLaw(), math=law)
    for k, (trigger, values, *more) in enumerate(events):
        more = {"persistent": True, "initialValue": False, **dict(*more)}
        event = made(
            sbml.createEvent(), id=f"e{k}", useValuesFromTriggerTime=more.pop("early", True)
        )
        for part in more.keys() & {"delay", "priority"}:
            made(getattr(event, f"create{part.title()}")(), math=more.pop(part))
        made(event.createTrigger(), math=trigger, **(more if level[0] == 3 else {}))
        for name, value in values.items():
            made(event.createEventAssignment(), variable=name, math=value)
    for name, value in assignments.get("rules", {}).items():
        made(sbml.createAssignmentRule(), variable=name, math=value)
    for name, value in assignments.get("rates", {}).items():
        made(sbml.createRateRule(), variable=name, math=value)
    for value in assignments.get("algebraic", ()):
        made(sbml.createAlgebraicRule(), math=value)
    for name, value in assignments.get("initial", {}).items():
        made(sbml.createInitialAssignment(), symbol=name, math=value)
    for name, value in assignments.get("functions", {}).items():
        made(sbml.createFunctionDefinition(), id=name, math=value)
    return doc


def written(doc, path):
    path.write_text(doc if isinstance(doc, str) else libsbml.writeSBMLToString(doc), "utf-8")
    return path


def values_of(model, names, times, **options):
    """By time and name, whether that is a state or a parameter."""
    record = ["counts", *(name for name in names if name not in model.states)]
    result = sc.simulate(model, times, record=record, **{"solver": "ode"} | options)
    return np.transpose([result[n] if n in record else result.counts.sel(state=n) for n in names])


def assert_agrees_with_roadrunner(path, end, **options):
    model, peer = sc.read_sbml(path, **options), roadrunner.RoadRunner(str(path))
    assert sc.Model.from_json(model.to_json()) == model
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-11, 1e-13
    peer.integrator.maximum_time_step = end / 1000
    names = [*peer.model.getFloatingSpeciesIds(), *peer.model.getBoundarySpeciesIds()]
    doc = libsbml.readSBML(str(path))
    names += [each.getId() for each in doc.getModel().parameters if not each.getConstant()]
    theirs = np.array(peer.simulate(0, end, 38, names))
    names = [{"t": "t__", "not": "not_"}.get(name, name) for name in names]
    ours = values_of(model, names, np.linspace(0, end, 38))
    assert (abs(ours - theirs) <= 2e-6 * abs(theirs).max(0) + 1e-9).all(), abs(ours - theirs).max(0)
