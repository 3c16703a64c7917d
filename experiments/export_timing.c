/* Times an exported policy against a 64 x 64 network in plain C. export_sizes.py builds it. */
#include <stdlib.h>
#include <time.h>

#include "policy.h"

#define INPUTS policy_OBSERVATION_SIZE
#define HIDDEN 64

/* A row for each unit: its weights, and then its bias. */
static float first[HIDDEN * (INPUTS + 1)], second[HIDDEN * (HIDDEN + 1)];
static float last[N_ACTIONS * (HIDDEN + 1)];

int policy(const float *observation, float *action) { return policy_act(observation, action); }

/* ReLU, which is quicker than the tanh of Stable-Baselines3's policies. */
static void layer(const float *weights, const float *in, int n_in, float *out, int n_out, int relu)
{
    for (int i = 0; i < n_out; i++, weights += n_in + 1) {
        float sum = weights[n_in];
        for (int j = 0; j < n_in; j++)
            sum += weights[j] * in[j];
        out[i] = relu && sum < 0 ? 0 : sum;
    }
}

int network(const float *observation, float *action)
{
    float a[HIDDEN], b[HIDDEN], scores[N_ACTIONS];
    int best = 0;
    layer(first, observation, INPUTS, a, HIDDEN, 1);
    layer(second, a, HIDDEN, b, HIDDEN, 1);
    layer(last, b, HIDDEN, scores, N_ACTIONS, 0);
    for (int i = 1; i < N_ACTIONS; i++)
        best = scores[i] > scores[best] ? i : best;
    action[0] = (float)best;
    return 0;
}

static void randomise(float *weights, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *weights; i++)
        weights[i] = (float)rand() / (float)RAND_MAX - 0.5f;
}

/* Write each one's least processor time for an action, in nanoseconds, over five passes. */
void race(const float *states, int n_states, double *times)
{
    int (*volatile contestants[2])(const float *, float *) = {policy, network};
    const int repeats[2] = {20, 1};
    randomise(first, sizeof first);
    randomise(second, sizeof second);
    randomise(last, sizeof last);
    for (int pass = 0; pass < 5; pass++)
        for (int c = 0; c < 2; c++) {
            float action;
            clock_t start = clock();
            for (int repeat = 0; repeat < repeats[c]; repeat++)
                for (int i = 0; i < n_states; i++)
                    contestants[c](states + i * INPUTS, &action);
            double each = 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / repeats[c] / n_states;
            times[c] = !pass || each < times[c] ? each : times[c];
        }
}
