/* A batch of policy search's episodes on envs/heater.py, for search_speed.py to time.

   It is compiled for each form of law, whose sizes and cells are then constants. The noise is
   NumPy's own, so the returns are those that the search saw. */
#include <math.h>
#include <stdint.h>

#include "numpy/random/distributions.h"
#include "form.h" /* CELLS, MIXTURES, AXES; kinds, sources, rates, axes */

enum { OBSERVATION, ACTION, CELL };
enum { STEPS = 300, TILES = 4, INPUTS = 2 + CELLS + MIXTURES };

typedef struct { __uint128_t state, step; } Pcg64;

static uint64_t next_word(void *own) {
    Pcg64 *pcg = own;
    pcg->state = pcg->state * ((__uint128_t)0x2360ED051FC65DA4 << 64 | 0x4385DF649FCCF645) + pcg->step;
    uint64_t word = (uint64_t)(pcg->state >> 64) ^ (uint64_t)pcg->state, turn = pcg->state >> 122;
    return word >> turn | word << (-turn & 63);
}

static double uniform(void *own) { return (next_word(own) >> 11) * 0x1p-53; }

static double clip(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

/* `x` holds the observation and the cells. Each axis has two tilings of hats, half a tile apart. */
static double power_for(double *x, const double *weights, const double *mixing, const double *ranges) {
    for (int k = 0; k < MIXTURES; k++) {
        x[2 + CELLS + k] = 0;
        for (int j = 0; j < 2 + CELLS; j++) x[2 + CELLS + k] += x[j] * mixing[j * MIXTURES + k];
    }
    double sum = weights[INPUTS];
    for (int j = 0; j < INPUTS; j++) sum += x[j] * weights[j];
    for (int a = 0; a < AXES; a++) {
        const double *own = weights + INPUTS + 1 + a * (2 * TILES + 1);
        double place = (x[axes[a]] - ranges[2 * a]) * ranges[2 * a + 1];
        if (!(place > 0 && place < TILES)) continue;
        int cell = (int)place, nearest = (int)(place + 0.5);
        double hat = 1 - 2 * fabs(place - cell - 0.5);
        double fade = clip(2 * (place < TILES - place ? place : TILES - place), 0, 1);
        sum += fade * (hat * own[cell] + (1 - hat) * own[TILES + nearest]);
    }
    return (float)clip(50 + 50 * sum, 0, 100);
}

static double episode(Pcg64 pcg, const double *weights, const double *starts, const double *mixing,
                      const double *ranges) {
    bitgen_t rng = {.state = &pcg, .next_uint64 = next_word, .next_double = uniform};
    double target = 40 + 20 * uniform(&pcg), load = -8 + 16 * uniform(&pcg);
    double heat = target, sensor = target, last = (target - 20 - load) / 0.8, total = 0;
    double pipe[5] = {last, last, last, last, last}, x[INPUTS] = {target, sensor}, *cells = x + 2;
    for (int i = 0; i < CELLS; i++) cells[i] = isnan(starts[i]) ? x[sources[i]] : starts[i];

    for (int n = 1; n <= STEPS; n++) {
        double power = power_for(x, weights, mixing, ranges);
#pragma GCC unroll 32
        for (int i = CELLS - 1; i >= 0; i--) {
            double source = kinds[i] == ACTION ? power : x[sources[i] + 2 * (kinds[i] == CELL)];
            cells[i] = rates[i] == 1 ? source : cells[i] + rates[i] * (source - cells[i]);
        }
        heat += 0.05 * (20 + 0.8 * pipe[0] + load - heat);
        for (int i = 0; i < 4; i++) pipe[i] = pipe[i + 1];
        sensor += 0.375 * (heat - sensor);
        total += -fabs(target - heat) - 0.05 * fabs(power - last);
        pipe[4] = last = power;
        if (n % 200 == 20) target = 40 + 20 * uniform(&pcg);
        if (n % 200 == 120) load = -8 + 16 * uniform(&pcg);
        x[0] = target, x[1] = sensor + 0.1 * random_standard_normal(&rng);
    }
    return total;
}

/* A seed is four words: the halves of a generator's state and of its step, the high one first. */
void play(long n_laws, long n_seeds, const double *parameters, const uint64_t *seeds,
          const double *starts, const double *mixing, const double *ranges, double *returns) {
    for (long law = 0; law < n_laws; law++)
        for (const uint64_t *s = seeds; s < seeds + 4 * n_seeds; s += 4) {
            Pcg64 pcg = {(__uint128_t)s[0] << 64 | s[1], (__uint128_t)s[2] << 64 | s[3]};
            const double *weights = parameters + law * (INPUTS + 1 + AXES * (2 * TILES + 1));
            *returns++ = episode(pcg, weights, starts, mixing, ranges);
        }
}
