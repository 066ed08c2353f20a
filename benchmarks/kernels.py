"""`gillespie`, made to use one kernel whatever the size of the model, so that each is checked."""

from stochcomp.methods.gillespie.solver import Gillespie, tables_for_rejection


class ByRejection(Gillespie):
    """It leaves to the lanes only those reservoirs that are out of rejection's reach."""

    def rejects(self, program):
        return tables_for_rejection(program) is not None


class InLanes(Gillespie):
    def rejects(self, program):
        return False
