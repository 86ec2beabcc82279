"""Ranks experts for a question by id, with and without side information.

A table of answers, a question x asker x score x expert tensor, is fitted jointly with two tables
about the experts. The data are generated, and half of the experts are new users with only two
answers each.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import schatten as st

ID_COUNTS = {"question": 120, "asker": 60, "score": 5, "expert": 80, "site": 12, "topic": 30}
IDS = {key: np.array([f"{key}{i}" for i in range(count)]) for key, count in ID_COUNTS.items()}
KEYS = ["question", "asker", "score", "expert"]
RANK, SIGMA, RIDGE, TOP_K = 4, 0.2, 0.1, 5
NEW_EXPERTS = IDS["expert"][:40]
NEW_EXPERT_ANSWER_COUNT, ESTABLISHED_EXPERT_ANSWER_COUNT, FOLD_IN_ANSWER_COUNT = 2, 300, 8


@dataclass
class Community:
    truth: st.CPModel
    answers: pd.DataFrame
    activity: pd.DataFrame  # site, expert, value
    interests: pd.DataFrame  # topic, expert, value
    site_of_asker: pd.Series
    parents: np.ndarray  # the questions, under the topics, under one root


def create_table(keys: list[str], coords: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    ids = {key: IDS[key][indices] for key, indices in zip(keys, coords.T, strict=True)}
    return pd.DataFrame(ids | {"value": values})


def generate_answers(
    truth: st.CPModel, expert: int, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    flat_indices = rng.choice(np.prod(truth.shape[:3]), count, replace=False)
    coords = np.column_stack([*np.unravel_index(flat_indices, truth.shape[:3]), [expert] * count])
    return create_table(KEYS, coords, truth.predict(coords) + SIGMA * rng.standard_normal(count))


def generate_community(rng: np.random.Generator) -> Community:
    factors = {key: rng.gamma(2, 0.5, (count, RANK)) for key, count in ID_COUNTS.items()}
    sites = np.arange(ID_COUNTS["asker"]) % ID_COUNTS["site"]
    factors["asker"] = factors["site"][sites] * rng.uniform(0.7, 1.3, (len(sites), RANK))
    truth = st.CPModel(np.ones(RANK), [factors[key] for key in KEYS])
    counts = np.where(
        np.isin(IDS["expert"], NEW_EXPERTS),
        NEW_EXPERT_ANSWER_COUNT,
        ESTABLISHED_EXPERT_ANSWER_COUNT,
    )
    answers = pd.concat(generate_answers(truth, i, count, rng) for i, count in enumerate(counts))

    def generate_side_table(key: str) -> pd.DataFrame:
        matrix = st.datasets.add_noise(factors[key] @ factors["expert"].T, SIGMA, seed=rng)
        return create_table([key, "expert"], np.argwhere(np.ones(matrix.shape)), matrix.ravel())

    question_count, topic_count = ID_COUNTS["question"], ID_COUNTS["topic"]
    topic_nodes = question_count + np.arange(question_count) % topic_count
    return Community(
        truth,
        answers,
        generate_side_table("site"),
        generate_side_table("topic"),
        pd.Series(IDS["site"][sites], IDS["asker"]),
        np.r_[topic_nodes, [question_count + topic_count] * topic_count, -1],
    )


def fit_model(
    community: Community, answers: st.SparseTensor, side_information: bool
) -> st.CoupledModel:
    terms = [st.DataTerm(answers, KEYS)]
    if side_information:
        for key, table in (("site", community.activity), ("topic", community.interests)):
            keys = [key, "expert"]
            terms.append(st.DataTerm(st.from_table(table, keys, "value", sparse=True), keys))
        terms += [
            st.HierarchyTerm("question", community.parents, weights=0.02),
            st.GroupMeanTerm("site", "asker", community.site_of_asker),
        ]
    return st.coupled_cp(
        terms, RANK, ridge=RIDGE, nonnegative=True, n_starts=2, tol=1e-4, n_threads=1
    )


def print_accuracy(name: str, model: st.CoupledModel, truth: st.CPModel) -> None:
    coords = np.random.default_rng(1).integers(0, truth.shape, (20_000, len(KEYS)))
    table = create_table(KEYS, coords, truth.predict(coords))
    squared_errors = (model.predict(table) - table["value"]) ** 2
    is_new = table["expert"].isin(NEW_EXPERTS)
    new_rmse, established_rmse = (np.sqrt(squared_errors[m].mean()) for m in (is_new, ~is_new))
    recalls = []
    for indices, ids in zip(coords[:200, :3], table[KEYS[:3]].to_numpy()[:200], strict=True):
        expected_ids = IDS["expert"][truth.top_k((*indices, None), TOP_K)[0]]
        recalls.append(np.isin(model.top_k((*ids, None), TOP_K)[0], expected_ids))
    print(f"{name:20}{new_rmse:15.3f}{established_rmse:13.3f}{np.mean(recalls):14.0%}")


def main() -> None:
    rng = np.random.default_rng(0)
    community = generate_community(rng)
    answers = st.from_table(community.answers, KEYS, "value", sparse=True)
    print(f"{answers}\n\n{'':20}RMSE: new users  established  top {TOP_K} recall")
    for name, side_information in (("tensor alone", False), ("with side matrices", True)):
        model = fit_model(community, answers, side_information)
        print_accuracy(name, model, community.truth)

    query = {"question": "question7", "asker": "asker3", "score": "score4"}
    print(f"\nThe best experts without an answer for {', '.join(query.values())}:")
    for expert, value in zip(*model.top_k(query, TOP_K, exclude=answers), strict=True):
        print(f"  {expert:9} {value:5.2f}{'  (new user)' * (expert in NEW_EXPERTS)}")

    table = generate_answers(community.truth, 0, FOLD_IN_ANSWER_COUNT, rng).assign(expert="ada")
    new_answers = st.from_table(table, KEYS, "value", sparse=True)
    query = {"asker": "asker3", "score": "score4", "expert": "ada"}
    questions, _ = model.fold_in(new_answers, "expert").top_k(query, TOP_K, exclude=new_answers)
    print(f"\nQuestions for an expert who joins after the fit: {', '.join(questions)}")


if __name__ == "__main__":
    main()
