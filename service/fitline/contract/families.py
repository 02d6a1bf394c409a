"""What a family's figures are called, in a summary and in the report."""

from fitline.contract.metrics import Errors

RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio", "gamma": "Mean ratio"}


def statistic_name(family: str) -> str:
    return "z" if family in ("binomial", "poisson") else "t"


def family_scores(errors: Errors) -> dict[str, float | None]:
    """The three that say most."""
    if errors.brier is not None:
        return {"Log loss": errors.log_loss, "Brier": errors.brier, "AUC": errors.auc}
    return {"Mean deviance": errors.mean_deviance, "RMSE": errors.rmse, "MAE": errors.mae}
