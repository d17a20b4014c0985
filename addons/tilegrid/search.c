/* A* and Dijkstra's algorithm over pages of tiles; see search.h.
 *
 * The heuristic is the length of the way across open ground, over the grid's highest collision
 * factor, so it is consistent and a settled node is never opened again. Only the four operations of
 * arithmetic are used, and ties depend on nothing but the map, so every platform finds the same
 * path. */
#include "locator.h"

enum {
    FIRST_SLOTS = 16,
    KEPT_NODES = 1 << 17 /* The next search reuses the memory of this many, about 2 MB. */
};

/* Estimates that differ by less than this share are a tie that rounding has broken. */
#define TIE 0x1p-46

/* A search that is running. */
typedef struct searcher {
    tile_locator *grid;
    relics_world *world;
    tile_search *memory;
    relics_status status; /* The first failure. */
} searcher;

/* Pages */

/* Copies the collision factors of a page, from each chunk that overlaps it. */
static bool read_factors(const tile_locator *grid, tile_point corner, double *factors) {
    int64_t size = grid->axes[0].size;
    for (int64_t y = 0, rows = 0; y < TILE_PAGE_SIDE; y += rows) {
        for (int64_t x = 0, columns = 0; x < TILE_PAGE_SIDE; x += columns) {
            tile_ground ground;
            if (!tile_find_ground(grid, (tile_point){corner.x + x, corner.y + y}, &ground)) {
                return false;
            }
            rows = size - ground.y < TILE_PAGE_SIDE - y ? size - ground.y : TILE_PAGE_SIDE - y;
            columns = size - ground.x < TILE_PAGE_SIDE - x ? size - ground.x : TILE_PAGE_SIDE - x;
            for (int64_t row = 0; row < rows; row++) {
                double *to = factors + (y + row) * TILE_PAGE_SIDE + x;
                if (ground.cells) {
                    memcpy(to, ground.cells + (ground.y + row) * size + ground.x,
                           (size_t)columns * sizeof *to);
                }
                for (int64_t column = 0; !ground.cells && column < columns; column++) {
                    to[column] = ground.uniform;
                }
            }
        }
    }
    return true;
}

static uint32_t *slot_of(const tile_search *m, tile_point tile) {
    return &m->slots.items[tile_slot_of(m->pages.items, m->slots.items, m->slots.count, tile)];
}

static bool resize_slots(relics_world *world, tile_search *m, uint32_t count) {
    if (!ADDON_RESERVE(world, m->slots, count)) {
        return false;
    }
    m->slots.count = count;
    memset(m->slots.items, 0, count * sizeof *m->slots.items);
    for (uint32_t page = 0; page < m->pages.count; page++) {
        *slot_of(m, m->pages.items[page].corner) = page + 1;
    }
    return true;
}

static relics_status add_page(const searcher *s, tile_point corner) {
    tile_search *m = s->memory;
    size_t first = (size_t)m->pages.count * TILE_PAGE_AREA, end = first + TILE_PAGE_AREA;
    if (end > TILE_MAX_NODES) {
        return relics_fail(relics_world_registry(s->world), RELICS_ERR_LIMIT,
                           "a search of a tile grid has spread over more than %d tiles; give it a "
                           "lower limit or reach",
                           TILE_MAX_NODES);
    }
    if (!ADDON_RESERVE(s->world, m->pages, (size_t)m->pages.count + 1) ||
        !ADDON_RESERVE(s->world, m->factors, end) || !ADDON_RESERVE(s->world, m->costs, end) ||
        !ADDON_RESERVE(s->world, m->marks, end) ||
        (m->pages.count >= m->slots.count / 2 && !resize_slots(s->world, m, 2 * m->slots.count))) {
        return addon_no_memory(s->world);
    }
    double *factors = m->factors.items + first, *costs = m->costs.items + first;
    if (!read_factors(s->grid, corner, factors)) {
        return TILE_OUTDATED;
    }
    for (int i = 0; i < TILE_PAGE_AREA; i++) {
        costs[i] = INFINITY;
    }
    memset(m->marks.items + first, 0, TILE_PAGE_AREA);
    m->pages.items[m->pages.count++] = (tile_page){.corner = corner};
    *slot_of(m, corner) = m->pages.count;
    return RELICS_OK;
}

/* Returns the index of a tile's page, which it adds if need be. After a failure it returns zero. */
static uint32_t page_of(searcher *s, tile_point tile) {
    uint32_t known = *slot_of(s->memory, tile);
    if (known) {
        return known - 1;
    }
    s->status = s->status ? s->status : add_page(s, tile_corner_of(tile));
    return s->status ? 0 : s->memory->pages.count - 1;
}

static tile_point point_of(const tile_search *m, uint32_t node) {
    tile_point corner = m->pages.items[node / TILE_PAGE_AREA].corner;
    return (tile_point){corner.x + node % TILE_PAGE_SIDE,
                        corner.y + node / TILE_PAGE_SIDE % TILE_PAGE_SIDE};
}

/* Returns the node that is one straight step from another. It may add a page. */
static ADDON_INLINE uint32_t step_from(searcher *s, uint32_t node, int step) {
    int dx = tile_steps[step].x, dy = tile_steps[step].y;
    uint32_t x = node % TILE_PAGE_SIDE + (uint32_t)dx;
    uint32_t y = node / TILE_PAGE_SIDE % TILE_PAGE_SIDE + (uint32_t)dy;
    if ((x | y) < TILE_PAGE_SIDE) {
        return node + (uint32_t)(dy * TILE_PAGE_SIDE + dx);
    }
    tile_search *m = s->memory;
    uint32_t page = node / TILE_PAGE_AREA, next = m->pages.items[page].beside[step];
    if (!next) {
        tile_point at = point_of(m, node);
        next = 1 + page_of(s, (tile_point){at.x + dx, at.y + dy});
        m->pages.items[page].beside[step] = next;
    }
    return (next - 1) * TILE_PAGE_AREA + y % TILE_PAGE_SIDE * TILE_PAGE_SIDE + x % TILE_PAGE_SIDE;
}

/* The heap */

static ADDON_INLINE void sift_up(tile_candidate *heap, uint32_t hole, tile_candidate candidate) {
    for (; hole && candidate.estimate < heap[(hole - 1) / 2].estimate; hole = (hole - 1) / 2) {
        heap[hole] = heap[(hole - 1) / 2];
    }
    heap[hole] = candidate;
}

/* The hole sinks all the way before the last candidate rises, which needs no branch that the
 * processor cannot predict. */
static ADDON_INLINE tile_candidate pop(tile_search *m) {
    tile_candidate *heap = m->heap.items, least = heap[0];
    uint32_t count = --m->heap.count, hole = 0;
    for (uint32_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += heap[child + 1].estimate < heap[child].estimate;
        heap[hole] = heap[child];
    }
    sift_up(heap, hole, heap[count]);
    return least;
}

/* The search */

/* The length of the shortest way across open ground. */
static ADDON_INLINE double span(int64_t dx, int64_t dy, bool diagonal) {
    int64_t x = dx < 0 ? -dx : dx, y = dy < 0 ? -dy : dy;
    return diagonal ? (double)(x < y ? y : x) + (TILE_SQRT2 - 1) * (double)(x < y ? x : y)
                    : (double)(x + y);
}

/* What stays the same while the neighbours of one node are tried. */
typedef struct expansion {
    uint32_t node;
    tile_point left; /* The way from the node to the target. */
    double scale;    /* The least cost of a step of length 1. */
    double level;    /* The highest estimate that ties with the heap's last. */
    bool aimed;      /* There is a target. */
    bool diagonal;
} expansion;

/* Tries a step to a neighbour that is open. The heap and the stack have room for it. */
static ADDON_INLINE void relax(tile_search *m, const expansion *e, uint32_t next, int step) {
    double length = step < TILE_STRAIGHT ? 1 : TILE_SQRT2;
    double cost = m->costs.items[e->node] + length / m->factors.items[e->aimed ? next : e->node];
    if (!(cost < m->costs.items[next]) || m->marks.items[next] & TILE_SETTLED) {
        return;
    }
    m->costs.items[next] = cost;
    m->marks.items[next] = (uint8_t)step;
    if (e->aimed) {
        cost += e->scale *
                span(e->left.x - tile_steps[step].x, e->left.y - tile_steps[step].y, e->diagonal);
    }
    /* Taking ties depth first crosses open ground without filling it. */
    if (e->aimed && cost <= e->level) {
        m->ties.items[m->ties.count++] = next;
    } else {
        sift_up(m->heap.items, m->heap.count++, (tile_candidate){cost, next});
    }
}

static ADDON_INLINE void expand(searcher *s, const expansion *e) {
    tile_search *m = s->memory;
    uint32_t beside[TILE_STRAIGHT];
    bool open[TILE_STRAIGHT];
    ADDON_UNROLL(4)
    for (int step = 0; step < TILE_STRAIGHT; step++) {
        beside[step] = step_from(s, e->node, step);
        open[step] = m->factors.items[beside[step]] > 0;
        if (open[step]) {
            relax(m, e, beside[step], step);
        }
    }
    ADDON_UNROLL(4)
    for (int step = 0; step < TILE_STRAIGHT; step++) {
        int turn = (step + 1) % TILE_STRAIGHT;
        if (e->diagonal && open[step] && open[turn]) {
            uint32_t next = step_from(s, beside[step], turn);
            if (m->factors.items[next] > 0) {
                relax(m, e, next, TILE_STRAIGHT + step);
            }
        }
    }
}

/* Settles nodes in the order of their estimates, until it has settled `goal` or can go no further.
 */
static ADDON_INLINE void settle(searcher *s, const tile_request *request, uint32_t goal,
                                bool aimed) {
    tile_search *m = s->memory;
    expansion e = {.aimed = aimed, .diagonal = request->diagonal};
    e.scale = aimed ? 1 / tile_peak(s->grid) : 0;
    for (uint64_t left = request->limit; left && !s->status && (m->ties.count || m->heap.count);) {
        if (m->ties.count) {
            e.node = m->ties.items[--m->ties.count];
        } else {
            tile_candidate least = pop(m);
            e.node = least.node;
            e.level = least.estimate + least.estimate * TIE;
        }
        if (m->marks.items[e.node] & TILE_SETTLED) {
            continue; /* A cheaper way to it has been found since. */
        }
        if (m->costs.items[e.node] > request->reach) {
            return;
        }
        m->marks.items[e.node] |= TILE_SETTLED;
        left--;
        if (e.node == goal) {
            return;
        }
        if (!ADDON_RESERVE(s->world, m->heap, (size_t)m->heap.count + TILE_STEPS) ||
            !ADDON_RESERVE(s->world, m->ties, (size_t)m->ties.count + TILE_STEPS)) {
            s->status = addon_no_memory(s->world);
            return;
        }
        if (aimed) {
            tile_point at = point_of(m, e.node);
            e.left = (tile_point){request->target->x - at.x, request->target->y - at.y};
        }
        expand(s, &e);
        s->status = s->status ? s->status : tile_count_work(s->grid);
    }
}

relics_status tile_search_run(tile_locator *grid, const tile_request *request) {
    tile_search *m = &grid->search;
    searcher s = {grid, grid->object.world, m, RELICS_OK};
    grid->search_count++;
    m->pages.count = m->heap.count = m->ties.count = 0;
    if (!resize_slots(s.world, m, FIRST_SLOTS) || !ADDON_RESERVE(s.world, m->heap, 1)) {
        return addon_no_memory(s.world);
    }
    const tile_point *target = request->target;
    uint32_t source = tile_node_in(page_of(&s, request->source), request->source);
    uint32_t goal = target ? tile_node_in(page_of(&s, *target), *target) : source;
    if (s.status || !(m->factors.items[source] > 0 && m->factors.items[goal] > 0)) {
        return s.status;
    }
    m->costs.items[source] = 0;
    m->marks.items[source] = TILE_SOURCE;
    m->heap.items[m->heap.count++] = (tile_candidate){0, source};
    if (target) {
        settle(&s, request, goal, true);
    } else {
        settle(&s, request, TILE_NO_NODE, false);
    }
    return s.status;
}

void tile_search_release(relics_world *world, tile_search *search, bool all) {
    if (!all && search->marks.capacity <= KEPT_NODES) {
        return;
    }
    ADDON_FREE(world, search->pages);
    ADDON_FREE(world, search->slots);
    ADDON_FREE(world, search->factors);
    ADDON_FREE(world, search->costs);
    ADDON_FREE(world, search->marks);
    ADDON_FREE(world, search->heap);
    ADDON_FREE(world, search->ties);
    *search = (tile_search){0};
}
