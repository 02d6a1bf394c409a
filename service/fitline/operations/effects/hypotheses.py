"""Linear hypotheses about the coefficients. They are parsed as a formula's arithmetic is."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.effects import Effect, Effects, JointTest
from fitline.contract.options import Scale
from fitline.design.expression import Expression
from fitline.design.formula.arithmetic import ArithmeticReader
from fitline.design.formula.syntax import FormulaText, spell_name
from fitline.design.spec import INTERCEPT
from fitline.engine.inference.covariance import KNOWN_VARIANCE
from fitline.engine.linalg import Matrix, Vector, finite, norms
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.effects.estimates import Estimates, notices
from fitline.operations.effects.response import Response
from fitline.wording import nearest, quote, quoted

_SHAPE = "Write one such as `a = b`, `2*c = 1` or `g[b] - g[c] = 0`."
# What looks like a coefficient and is none, so that the refusal can name the whole of it.
_LIKE_A_NAME = r"[^\W\d][\w.:]*(?:\([^()]*\))?(?:\[[^\]]*\][\w.:]*)*"


def hypothesis_tests(model: Model, texts: Sequence[str], level: float) -> Effects:
    reader, line = _Reader(model), model.equation.line
    forms = np.array([reader.read(text) for text in texts])
    multiples, constants = forms[:, :-1], forms[:, -1]
    # The intercept is θ₀ less the other coefficients times their columns' shifts.
    gradients = multiples - np.outer(multiples[:, 0], np.append(0.0, line.shift[:-1]))
    estimates = Estimates.of(model, multiples @ line.coefficients + constants, gradients)
    rows = zip(texts, estimates.table(level).rows(), strict=True)
    entries = [Effect(label=text.strip(), **row) for text, row in rows]
    unknown = [one.label for one, lost in zip(entries, estimates.inestimable, strict=True) if lost]
    warnings = notices(model, entries, unknown)
    joint = _joint(estimates, _independent(multiples, constants, texts))
    if joint.p_value is None and all(entry.p_value is not None for entry in entries):
        message = (
            "The joint test is null: the model's covariance cannot judge so many hypotheses at "
            "once, as with few clusters. Test fewer."
        )
        warnings.append(Notice(code="no_joint_test", message=message))
    scale: Scale = "link" if model.family else "model"
    return Effects(
        **model.identity,
        response=Response.of(model, scale).name,
        scale=scale,
        level=level,
        hypotheses=entries,
        joint=joint,
        warnings=warnings,
    )


def _joint(estimates: Estimates, tested: list[int]) -> JointTest:
    covariance, test = estimates.covariance, None
    if covariance and not estimates.inestimable.any():
        test = covariance.wald(estimates.values, tested)
    return JointTest(
        df=len(tested),
        df_resid=covariance.df if covariance and covariance.df != KNOWN_VARIANCE else None,
        f_statistic=finite(test.statistic) if test else None,
        chi_squared=finite(test.statistic * test.df) if test else None,
        p_value=finite(test.p_value) if test else None,
    )


def _independent(multiples: Matrix, constants: Vector, texts: Sequence[str]) -> list[int]:
    """Those that do not follow from earlier ones, as `a = c` does from `a = b` and `b = c`."""
    used = multiples[:, multiples.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    lengths = norms(used, axis=1)
    used, constants = used / lengths[:, None], constants / lengths
    kept: list[int] = []
    for at, row in enumerate(used):
        shares = np.linalg.lstsq(used[kept].T, row)[0]
        rounding = 1e-10 * (np.abs(shares).sum() * np.abs(constants[[*kept, at]]).max())
        if np.abs(row - shares @ used[kept]).max() > 1e-10:
            kept.append(at)
        elif abs(constants[at] - shares @ constants[kept]) > rounding:
            raise _refusal(texts[at], "contradicts those before it. Send it on its own.")
    return kept


def _refusal(text: str, problem: str) -> InvalidError:
    return InvalidError("invalid_hypothesis", f"The hypothesis {quote(text)} {problem}")


class _Reader:
    """Gives a hypothesis as a multiple of each coefficient, and then a constant, that add to 0."""

    def __init__(self, model: Model) -> None:
        self.uses = Counter(row.term for row in model.summary.coefficients)
        every = [INTERCEPT, *model.design.column_names]
        self.size = len(every) + 1
        self.positions = {name: at for at, name in enumerate(every) if name in self.uses}
        # A name such as 2019 would be taken for a number, so it needs its backquotes.
        bare = (name for name in self.uses if not re.fullmatch(r"[-+\d.eE]*\d\.?", name))
        names = [*map(re.escape, sorted(bare, key=len, reverse=True)), r"\(Intercept\)"]
        self.tokens = re.compile(
            rf"`(?:[^`\\]|\\.)+`|(?<![\w.])((?:{'|'.join(names)})(?![\w.:(\[])|{_LIKE_A_NAME})"
            r"|(?<![<>!])(=+)"
        )

    def read(self, text: str) -> Vector:
        try:
            source = FormulaText(self.tokens.sub(_as_arithmetic, text), alone=True)
            whole = ArithmeticReader(source, self._resolve, ()).expression(source.left)
        except InvalidError as error:
            if error.code == "unknown_coefficient":
                cause = error.detail.partition(": ")[2].partition("\n")[0]
                raise InvalidError(error.code, f"The hypothesis {quote(text)} {cause}") from None
            raise _refusal(text, f"is not an equation in the coefficients. {_SHAPE}") from None
        sides = whole.operands if whole.operation == "==" else (whole,)
        left, *right = (self._linear(side, text) for side in sides)
        form = left - sum(right)
        if not np.isfinite(form).all() or not form[:-1].any():
            raise _refusal(text, "says nothing of any coefficient, or divides by zero.")
        return form

    def _resolve(self, name: str) -> str:
        name = INTERCEPT if name == "(Intercept)" and name not in self.uses else name
        if self.uses[name] == 1:
            return name
        if self.uses[name]:
            problem = "which is the name of several coefficients. Rename a column, and fit again."
        else:
            near = nearest(name, self.uses)
            problem = f"which is no coefficient.{f' Did you mean {quote(near)}?' if near else ''}"
            problem += f" They are {quoted(self.uses, 20) or 'none'}."
        raise InvalidError("unknown_coefficient", f"names {quote(name)}, {problem}")

    def _linear(self, part: Expression, text: str) -> Vector:
        form = np.zeros(self.size)
        operands = [self._linear(operand, text) for operand in part.operands]
        is_constant = [not operand[:-1].any() for operand in operands]
        match part.operation:
            case "column":
                form[self.positions[part.name]] = 1.0
            case "number":
                form[-1] = part.number
            case "sum":
                form += sum(operands)
            case "negate":
                form -= operands[0]
            case "*" if any(is_constant):
                factor, other = operands if is_constant[0] else reversed(operands)
                form += other * factor[-1]
            case "/" if is_constant[1]:
                form += operands[0] / operands[1][-1]
            case _:
                raise _refusal(text, f"is not a linear equation in the coefficients. {_SHAPE}")
        return form


def _as_arithmetic(token: re.Match[str]) -> str:
    return "==" if token[2] else spell_name(token[1]) if token[1] else token[0]
