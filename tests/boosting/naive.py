"""Slow, obvious versions of the smooth booster. G, the matrix of leaf weights, is built in full."""

import numpy as np


def share_right(z, mu, tau, shape="sqrt"):
    u = tau * (z - mu) / 2
    return (1 + u / np.sqrt(1 + u**2)) / 2 if shape == "sqrt" else 1 / (1 + np.exp(-2 * u))


def robust_scaling(X):
    median = np.median(X, axis=0)
    mad, deviation = np.median(np.abs(X - median), axis=0), X.std(axis=0, ddof=1)
    return median, np.where(mad > 0, np.minimum(1.42 * mad, deviation), deviation)


def leaf_weights(shares):
    G = np.ones((len(shares[0]), 1))
    for g in shares:
        G = np.hstack([G * (1 - g)[:, None], G * g[:, None]])
    return G


def fit_leaves(G, r, r2, divisor=1.0, weights=None):
    w = np.ones(len(r)) if weights is None else weights
    gram = G.T @ (G * w[:, None])
    ridge = (1 - r2) * divisor * np.trace(gram) / (w.sum() * r2)
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), G.T @ (w * r))


def criterion(shares, z, mu, tau, r, r2, depth):
    G = leaf_weights([*shares, share_right(z, mu, tau)])
    squares = np.sum((r - G @ fit_leaves(G, r, r2)) ** 2)
    prior = 5.5 * np.log1p((mu / 2) ** 2 / 10) + 3 * np.log1p(np.log(tau) ** 2 * depth / 5)
    return squares / (2 * np.mean(r**2) * (1 - r2)) + prior


def choose_gate(shares, Z, r, r2, depth):
    """The two phases on exact values: the feature, μ, τ and the criterion."""
    from scipy.optimize import minimize

    _, feature, mu, tau = min(
        (criterion(shares, Z[:, j], mu, tau, r, r2, depth), j, mu, tau)
        for j in range(Z.shape[1])
        for mu in np.quantile(Z[:, j], np.arange(1, 11) / 11)
        for tau in (1, 3, 9)
    )
    best = minimize(
        lambda v: criterion(shares, Z[:, feature], v[0], np.exp(v[1]), r, r2, depth),
        [mu, np.log(tau)],
        bounds=[(-10, 10), (np.log(0.4), np.log(55))],
    )
    return feature, best.x[0], np.exp(best.x[1]), best.fun


def boost(X, y, X_new, n_trees, depth, rate=0.2):
    median, scale = robust_scaling(X)
    Z, Z_new = (X - median) / scale, (X_new - median) / scale
    fitted, forecast, r2 = np.full(len(y), y.mean()), np.full(len(X_new), y.mean()), 0.898
    for tree in range(n_trees):
        r, shares, new_shares = y - fitted, [], []
        for _ in range(depth):
            j, mu, tau, _ = choose_gate(shares, Z, r, r2, depth)
            shares.append(share_right(Z[:, j], mu, tau))
            new_shares.append(share_right(Z_new[:, j], mu, tau))
        G = leaf_weights(shares)
        beta = fit_leaves(G, r, r2)
        if tree == 0:
            r2 = 1 - np.sum((r - G @ beta) ** 2) / np.sum(r**2)
        fitted += rate * G @ beta
        forecast += rate * leaf_weights(new_shares) @ beta
    return forecast
