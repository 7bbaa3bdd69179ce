"""The same work done with today's libraries. The tests compare numbers, and the benchmarks time."""

import warnings

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import solve_multiple_kernel_ridge_random_search
from himalaya.scoring import correlation_score
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold

PAPER_PENALTIES = 10.0 ** np.arange(-30, 31, 6)


def delayed(features, rows, delays):
    """Return [row, delay × column], with zeros before the first volume and after the last."""
    flat = features.reshape(len(features), -1)
    padded = np.pad(flat, [(max(delays), max(0, rows.max() + 1 - len(flat))), (0, 0)])
    return np.hstack([padded[rows + max(delays) - delay] for delay in delays])


def standardised(values, train):
    spread = values[train].std(axis=0)
    return (values - values[train].mean(axis=0)) / np.where(spread > 0, spread, np.inf)


def correlate(one, other):
    one, other = one - one.mean(axis=0), other - other.mean(axis=0)
    lengths = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return (one * other).sum(axis=0) / np.where(lengths > 0, lengths, 1)


def himalaya_duals(kernels, targets, candidates, inner=3, backend="torch", batch=2000):
    """Return [band, train, target]: times a band's kernel, that band's prediction."""
    library = set_backend(backend)
    deltas, duals, _ = solve_multiple_kernel_ridge_random_search(
        library.asarray(kernels),
        library.asarray(targets - targets.mean(axis=0)),
        n_iter=library.asarray(candidates.astype(kernels.dtype)),
        alphas=1.0,
        score_func=correlation_score,
        cv=inner,
        return_weights="dual",
        n_targets_batch=batch,
        n_targets_batch_refit=batch,
        progress_bar=False,
    )
    return np.exp(library.to_numpy(deltas))[:, None] * library.to_numpy(duals)


def himalaya_folds(bands, series, candidates, n_folds=3, **how):
    """Yield each outer fold's rows, its standardised bands, its kernels and its dual weights."""
    for train, test in KFold(n_folds).split(series):
        scaled = [standardised(band, train) for band in bands]
        kernels = np.array([band @ band[train].T for band in scaled])
        duals = himalaya_duals(kernels[:, train], series[train], candidates, **how)
        yield train, test, scaled, kernels, duals


def himalaya_scores(bands, series, candidates, **how):
    """Return r and r_joint."""
    scores = []
    for _, test, _, kernels, duals in himalaya_folds(bands, series, candidates, **how):
        parts = kernels[:, test] @ duals
        scores.append([correlate(parts[0], series[test]), correlate(parts.sum(0), series[test])])
    return np.mean(scores, axis=0)


def masked_head_scores(test_band, weights, heads, n_delays, actual):
    """Return [head, target], from the weights [delay × column, target] of one head at a time."""
    columns = np.arange(len(weights)).reshape(n_delays, -1)
    chosen = (columns[:, head].ravel() for head in heads)
    return np.array([correlate(test_band[:, own] @ weights[own], actual) for own in chosen])


def plain_loop(words, volumes, tokenizer, network, projections, context=20, step=1):
    """Return transformations and embeddings [volume, layer, dim], one window at a time."""
    seen = []
    hooks = [p.register_forward_pre_hook(lambda _, x: seen.append(x[0][0])) for p in projections]
    found = {}
    for volume in np.unique(volumes)[::step]:
        earlier = [w for w, v in zip(words, volumes, strict=True) if volume - context <= v < volume]
        own = [w for w, v in zip(words, volumes, strict=True) if v == volume]
        encoded = tokenizer(" ".join(earlier + own), return_offsets_mapping=True)
        ends = torch.tensor([end for _, end in encoded["offset_mapping"]])
        current = ends > len(" ".join(earlier))
        seen.clear()
        with torch.inference_mode():
            ids = torch.tensor([encoded["input_ids"]], device=network.device)
            output = network(ids, output_hidden_states=True)
        layers = (seen, [state[0] for state in output.hidden_states[1:]])
        found[volume] = [torch.stack(kind)[:, current].mean(1).numpy(force=True) for kind in layers]
    for hook in hooks:
        hook.remove()
    arrays = [np.zeros((volumes.max() + 1, *kind.shape), np.float32) for kind in found[volume]]
    for volume, (transformations, embeddings) in found.items():
        arrays[0][volume], arrays[1][volume] = transformations, embeddings
    return arrays


def sklearn_decoding(values, present, penalties=PAPER_PENALTIES):
    """Return the balanced accuracy of the paper's nested search, for one head and one label."""

    def score(penalty, train, test):
        model = LogisticRegression(
            C=penalty, class_weight="balanced", solver="newton-cholesky", tol=1e-8, max_iter=200
        ).fit(values[train], present[train])
        # At the three smallest C it stops at zero weights. That is no fit, and must not be chosen.
        fitted = model.coef_.any()
        return fitted * balanced_accuracy_score(present[test], model.predict(values[test]))

    scores = []
    with warnings.catch_warnings(action="ignore"):
        for train, test in KFold(5).split(values):
            inner = [
                np.mean([score(penalty, train[a], train[b]) for a, b in KFold(5).split(train)])
                for penalty in penalties
            ]
            scores.append(score(penalties[np.argmax(np.round(inner, 12))], train, test))
    return np.mean(scores)


def nilearn_series(bold, atlas, mask, confounds=None):
    """Return [volume, parcel] means in the mask, less the confounds and a polynomial of order 2."""
    from nilearn.maskers import NiftiLabelsMasker

    if confounds is not None:
        time = np.linspace(-1, 1, len(confounds))
        confounds = np.column_stack([confounds, time, time**2])
    with warnings.catch_warnings(action="ignore"):
        masker = NiftiLabelsMasker(atlas, mask_img=mask, standardize=None, reports=False)
        return masker.fit_transform(bold, confounds=confounds)
